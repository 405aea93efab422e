#include "train/run_folder.h"

#include <algorithm>

#include "base/fail.h"
#include "data/data_files.h"
#include "formats/adapter_folder.h"
#include "formats/model_folder.h"
#include "formats/run_layout.h"
#include "train/plan.h"

namespace weft::train {
namespace {

namespace fs = std::filesystem;

constexpr const char* kKeptPrefix = "best-";
constexpr const char* kCheckpointDraft = ".checkpoint.tmp";

/// The names in its folder that a run writes or removes.
std::vector<const char*> replaced_names() {
  std::vector<const char*> names(kWeightFiles.begin(), kWeightFiles.end());
  names.insert(names.end(), kCompanionFiles.begin(), kCompanionFiles.end());
  names.insert(names.end(), kRunEntries.begin(), kRunEntries.end());
  return names;
}

/// The first entry of `folder` that a run would replace, or null.
const char* first_replaced(const Path& folder) {
  for (const char* name : replaced_names()) {
    std::error_code ignored;
    if (fs::exists(fs::symlink_status(folder / name, ignored))) return name;
  }
  return nullptr;
}

void remove_model_from(const Path& folder) {
  for (const char* name : kWeightFiles) remove_entry(folder / name);
  for (const char* name :
       {kConfigFile, kAdapterConfig, kAdapterBaseFile, "generation_config.json"}) {
    remove_entry(folder / name);
  }
}

/// Removes what a run was writing when it was killed, which may be as large as the model.
void remove_drafts(const Path& folder) {
  for (const Path& entry : data::list_folder(folder)) {
    const std::string name = entry.filename().string();
    const auto drafts = [&](const char* file) { return name.starts_with(concat('.', file)); };
    const bool is_ours =
        drafts(kStateFile) || drafts(kKeptPrefix) || std::ranges::any_of(replaced_names(), drafts);
    if (is_ours && name.ends_with(".tmp")) remove_entry(entry);
  }
}

/// These files are written in place, so a link would let a run's folder change any other file.
void refuse_links(const Path& folder) {
  for (const char* name : {kLockFile, kMetricsFile, kSamplesFile}) {
    std::error_code ignored;
    const fs::file_status status = fs::symlink_status(folder / name, ignored);
    if (!fs::exists(status) || fs::is_regular_file(status)) continue;
    fail(ErrorKind::InvalidFile, folder / name,
         " is a link or otherwise no plain file, and the run would write to it; remove it or "
         "replace it with a copy.");
  }
}

const char* weights_file(const RunRecord& record) {
  return record.settings.lora ? kAdapterWeights : kWeightsFile;
}

void require_run(const Path& out) {
  require(holds_run(latest_run(out)), "There is no run to resume in ", out,
          "; check `out`, or give the whole command, with `data`, to start one.");
}

}  // namespace

RunFolder::RunFolder(const TrainOptions& options)
    : out_(options.out), path_(out_), overwrite_(options.overwrite), resume_(options.resume) {
  require(!out_.empty(), "`out` is needed: the folder for the model and its checkpoint.");
  require(!is_file(out_), "`out` must name a folder, and ", out_, " is a file.");
  refuse_links(out_);
  if (continues_run(options)) {
    require_run(out_);
    lock();
    path_ = latest_run(out_);
    refuse_links(path_);
    return;
  }
  const TrainSettings& settings = options.settings;
  for (const auto& source : {settings.model, settings.tokenizer}) {
    if (source) protect_inputs(out_, {*source});
  }
  for (const auto& paths : {settings.data, settings.val_data}) {
    if (paths) protect_inputs(out_, {paths->begin(), paths->end()});
  }
  if (is_file(out_ / kLockFile)) lock();
  refuse_if_used();
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  if (is_waiting() && !has_checkpoint()) fs::remove_all(path_, ignored);
}

bool RunFolder::has_checkpoint() const { return holds_run(path_); }

void RunFolder::begin(const Plan& plan) {
  protect_inputs(out_, plan.inputs);
  create_folder(out_);
  lock();
  refuse_if_used();
  const Path replacement = out_ / kReplacementFolder;
  // An earlier run may have been killed while it moved in, and then has the only whole model.
  if (holds_run(replacement) && holds_weights(replacement)) replace_old_run();
  remove_entry(replacement);
  remove_drafts(out_);
  if (first_replaced(out_)) path_ = replacement;

  // A run begins when its checkpoint's folder is whole. So after a kill at any moment, either
  // --resume works or the same command does. A run that waits has nothing to keep before it has
  // trained, and until then --resume continues the old one.
  const Path draft = path_ / kCheckpointDraft;
  create_folder(draft);
  if (plan.tokenizer) plan.tokenizer->save(draft.string());
  if (!is_waiting()) Checkpoint::write(draft / kStateFile, plan.record, {}, {});
  rename_durably(draft, path_ / kCheckpointFolder);
  describe(plan);
}

void RunFolder::resume(const Plan& plan, const LanguageModel& model) const {
  const Progress& progress = plan.checkpoint->progress();
  const Path weights = path_ / weights_file(plan.record);
  if (progress.best && !is_file(kept_model(*progress.best))) {
    fail(ErrorKind::InvalidFile, "The checkpoint lacks its best model, ",
         kept_model(*progress.best), "; restore it, or copy ", weights, " there.");
  }
  if (!is_waiting()) remove_entry(out_ / kReplacementFolder);
  remove_drafts(path_);
  remove_drafts(path_ / kCheckpointFolder);
  // The best model is kept without its config, which for an adapter names the base.
  const bool has_config = is_file(path_ / (plan.settings().lora ? kAdapterConfig : kConfigFile)) &&
                          plan.settings().model == plan.checkpoint->record().settings.model;
  if (progress.best && !has_config) model.save(path_.string());
  if (progress.best) duplicate_file(kept_model(*progress.best), weights);
  keep_only(progress.best);
  describe(plan);
}

void RunFolder::set_aside(const LanguageModel& model) const {
  model.save((path_ / kCheckpointFolder).string());
}

void RunFolder::remove_model() const { remove_model_from(path_); }

void RunFolder::save(const RunRecord& record, const Progress& progress,
                     const StateLayout& layout) const {
  // A later best may replace the folder's model before the next checkpoint, and resuming from this
  // one needs this best back.
  if (progress.best && !is_file(kept_model(*progress.best))) {
    duplicate_file(path_ / weights_file(record), kept_model(*progress.best));
  }
  Checkpoint::write(path_ / kCheckpointFolder / kStateFile, record, progress, layout);
  keep_only(progress.best);
  write_record(record);
}

void RunFolder::commit() {
  remove_model_from(path_ / kCheckpointFolder);
  if (!is_waiting()) return;
  replace_old_run();
  path_ = out_;
}

// The new run stays whole in its subfolder until its checkpoint moves, which comes last. So after a
// kill at any moment, --resume finds it in one place or the other.
void RunFolder::replace_old_run() const {
  const Path replacement = out_ / kReplacementFolder;
  if (holds_run(out_)) remove_entry(out_ / kCheckpointFolder / kStateFile);
  for (const char* name : kRunEntries) remove_entry(out_ / name);
  replace_model(replacement, out_);
  rename_durably(replacement / kCheckpointFolder, out_ / kCheckpointFolder);
  remove_entry(replacement);
}

void RunFolder::describe(const Plan& plan) const {
  if (plan.tokenizer) plan.tokenizer->save(path_.string());
  write_record(plan.record);
}

void RunFolder::write_record(const RunRecord& record) const {
  write_file(path_ / kRunFile, run_json(record).dump(2) + '\n');
}

void RunFolder::lock() {
  if (!lock_) lock_ = FileLock::try_acquire(out_ / kLockFile);
  require(lock_.has_value(), "A run is in progress in ", out_,
          "; wait for it or stop it, or choose another `out`.");
}

void RunFolder::refuse_if_used() const {
  if (overwrite_ || !is_folder(out_)) return;
  require(!holds_run(latest_run(out_)), out_,
          " holds another run; pass `resume` to continue it or `overwrite` to replace it, or "
          "choose another `out`.");
  if (resume_) {
    // Other files may stay, since a scheduler may have put its log there before the first start.
    if (const char* name = first_replaced(out_)) {
      fail(ErrorKind::InvalidArgument, out_, " holds ", name, " but no checkpoint to resume; ",
           "choose another `out`, or pass `overwrite` in place of `resume`.");
    }
    return;
  }
  for (const Path& entry : data::list_folder(out_)) {
    require(data::is_hidden(entry), out_, " is not empty (it holds ", entry.filename(),
            "); choose another `out`, or pass `overwrite` to write into it.");
  }
}

Path RunFolder::kept_model(const Evaluation& best) const {
  return path_ / kCheckpointFolder / concat(kKeptPrefix, best.step, ".safetensors");
}

void RunFolder::keep_only(const std::optional<Evaluation>& best) const {
  for (const Path& entry : data::list_folder(path_ / kCheckpointFolder)) {
    const bool is_needed = best && entry == kept_model(*best);
    if (entry.filename().string().starts_with(kKeptPrefix) && !is_needed) remove_entry(entry);
  }
}

bool continues_run(const TrainOptions& options) {
  return options.resume && (!options.settings.data || holds_run(latest_run(options.out)));
}

Path latest_run(const Path& out) {
  return holds_run(out / kReplacementFolder) ? out / kReplacementFolder : out;
}

Checkpoint open_checkpoint(const Path& out) {
  require_run(out);
  return Checkpoint(latest_run(out) / kCheckpointFolder / kStateFile);
}

bool holds_weights(const Path& folder) {
  return std::ranges::any_of(kWeightFiles,
                             [&](const char* name) { return is_file(folder / name); });
}

bool belongs_to_run(const Path& folder) {
  return is_file(folder / kRunFile) || holds_run(latest_run(folder)) ||
         is_file(folder / kStateFile);
}

void protect_inputs(const Path& folder, const std::vector<Path>& inputs) {
  if (!is_folder(folder)) return;
  const std::vector<const char*> names = replaced_names();
  for (const Path& input : inputs) {
    bool is_replaced =
        data::is_same(input, folder) || std::ranges::any_of(names, [&](const char* name) {
          return data::is_same(input, folder / name);
        });
    for (Path above = input; above.has_relative_path(); above = above.parent_path()) {
      is_replaced |= data::is_same(above, folder / kCheckpointFolder) ||
                     data::is_same(above, folder / kReplacementFolder);
    }
    require(!is_replaced, "A run in ", folder, " would overwrite its own input ", input,
            "; choose another `out`.");
  }
}

}  // namespace weft::train
