#include "train/run_folder.h"

#include <algorithm>

#include "base/fail.h"
#include "train/data_files.h"
#include "train/plan.h"
#include "train/run_layout.h"

namespace weft::train {
namespace {

namespace fs = std::filesystem;

constexpr const char* kKeptPrefix = "best-";
constexpr const char* kLinkDraft = ".link.tmp";
constexpr const char* kCheckpointDraft = ".checkpoint.tmp";

void remove_entry(const Path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (error) fail(ErrorKind::Io, "Cannot remove ", path, ": ", error.message(), '.');
}

/// Gives `to` the contents of `from`, all at once. Files here are replaced and never changed, so a
/// second name does as well as a copy, where the file system allows one.
void duplicate(const Path& from, const Path& to) {
  if (is_same(from, to)) return;
  const Path draft = to.parent_path() / kLinkDraft;
  remove_entry(draft);
  std::error_code error;
  fs::create_hard_link(from, draft, error);
  if (error) {
    write_file(to, text_of(MappedFile(from).bytes()));
  } else {
    rename_durably(draft, to);
  }
}

/// Removes what a run was writing when it was killed, which may be as large as the model.
void remove_drafts(const Path& folder) {
  for (const Path& entry : list_folder(folder)) {
    const std::string name = entry.filename().string();
    const auto drafts = [&](const char* file) { return name.starts_with(concat('.', file)); };
    const bool is_ours = name == kLinkDraft || drafts(kStateFile) || drafts(kKeptPrefix) ||
                         std::ranges::any_of(kRunEntries, drafts);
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
  return record.settings.lora ? kAdapterFile : kWeightsFile;
}

void require_run(const Path& folder) {
  require(holds_run(folder), "There is no run to resume in ", folder,
          "; check --out, or leave out --resume to start one.");
}

}  // namespace

RunFolder::RunFolder(const TrainOptions& options)
    : path_(options.out), overwrite_(options.overwrite) {
  require(!path_.empty(), "--out is needed: the folder for the model and its checkpoint.");
  require(!is_file(path_), "--out must name a folder, and ", path_, " is a file.");
  refuse_links(path_);
  if (options.resume) {
    require_run(path_);
    lock();
    return;
  }
  const TrainSettings& settings = options.settings;
  for (const auto& source : {settings.model, settings.tokenizer}) {
    if (source) protect_inputs(path_, {*source});
  }
  for (const auto& paths : {settings.data, settings.val_data}) {
    if (paths) protect_inputs(path_, {paths->begin(), paths->end()});
  }
  if (is_file(path_ / kLockFile)) lock();
  refuse_if_used();
}

void RunFolder::begin(const Plan& plan) {
  protect_inputs(path_, plan.inputs);
  create_folder(path_);
  lock();
  refuse_if_used();
  // An old run ends with its state, and the new one begins when its checkpoint is whole. So after
  // a kill at any moment, either --resume works or the same command does.
  if (holds_run(path_)) remove_entry(path_ / kCheckpointFolder / kStateFile);
  for (const char* name : kRunEntries) remove_entry(path_ / name);
  remove_drafts(path_);
  const Path draft = path_ / kCheckpointDraft;
  create_folder(draft);
  if (plan.tokenizer) plan.tokenizer->save(draft.string());
  Checkpoint::write(draft / kStateFile, plan.record, {}, {});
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
  remove_drafts(path_);
  remove_drafts(path_ / kCheckpointFolder);
  // The best model is kept without its config, which for an adapter names the base.
  const bool has_config =
      is_file(path_ / (plan.settings().lora ? kAdapterConfigFile : kConfigFile)) &&
      plan.settings().model == plan.checkpoint->record().settings.model;
  if (progress.step > 0 && !(progress.best && has_config)) model.save(path_.string());
  if (progress.best) duplicate(kept_model(*progress.best), weights);
  keep_only(progress.best);
  describe(plan);
}

void RunFolder::save(const RunRecord& record, const Progress& progress,
                     const StateLayout& layout) const {
  // A later best may replace the folder's model before the next checkpoint, and resuming from this
  // one needs this best back.
  if (progress.best && !is_file(kept_model(*progress.best))) {
    duplicate(path_ / weights_file(record), kept_model(*progress.best));
  }
  Checkpoint::write(path_ / kCheckpointFolder / kStateFile, record, progress, layout);
  keep_only(progress.best);
  write_record(record);
}

void RunFolder::describe(const Plan& plan) const {
  if (plan.tokenizer) plan.tokenizer->save(path_.string());
  write_record(plan.record);
}

void RunFolder::write_record(const RunRecord& record) const {
  write_file(path_ / kRunFile, run_json(record).dump(2) + '\n');
}

void RunFolder::lock() {
  if (!lock_) lock_ = FileLock::try_acquire(path_ / kLockFile);
  require(lock_.has_value(), "A run is in progress in ", path_,
          "; wait for it or stop it, or choose another --out.");
}

void RunFolder::refuse_if_used() const {
  if (overwrite_ || !is_folder(path_)) return;
  require(!holds_run(path_), path_,
          " holds another run; pass --resume to continue it or --overwrite to replace it, or "
          "choose another --out.");
  for (const Path& entry : list_folder(path_)) {
    require(is_hidden(entry), path_, " is not empty (it holds ", entry.filename(),
            "); choose another --out, or pass --overwrite to write into it.");
  }
}

Path RunFolder::kept_model(const Evaluation& best) const {
  return path_ / kCheckpointFolder / concat(kKeptPrefix, best.step, ".safetensors");
}

void RunFolder::keep_only(const std::optional<Evaluation>& best) const {
  for (const Path& entry : list_folder(path_ / kCheckpointFolder)) {
    const bool is_needed = best && entry == kept_model(*best);
    if (entry.filename().string().starts_with(kKeptPrefix) && !is_needed) remove_entry(entry);
  }
}

Checkpoint open_checkpoint(const Path& folder) {
  require_run(folder);
  return Checkpoint(folder / kCheckpointFolder / kStateFile);
}

void protect_inputs(const Path& folder, const std::vector<Path>& inputs) {
  for (const Path& input : inputs) {
    bool is_replaced = is_same(input, folder) || std::ranges::any_of(kRunEntries, [&](auto name) {
                         return is_same(input, folder / name);
                       });
    for (Path above = input; above.has_relative_path(); above = above.parent_path()) {
      is_replaced |= is_same(above, folder / kCheckpointFolder);
    }
    require(!is_replaced, "A run in ", folder, " would overwrite its own input ", input,
            "; choose another --out.");
  }
}

}  // namespace weft::train
