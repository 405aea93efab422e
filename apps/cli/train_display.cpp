#include "train_display.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "format.h"

namespace weft::cli {
namespace {

constexpr std::size_t kCurveCells = 12;

std::string evaluation_line(const TrainStatus& status) {
  const Evaluation& evaluation = *status.evaluation;
  const std::optional<double>& bits = evaluation.bits_per_byte;
  return concat("step ", evaluation.step, "  validation loss ", fixed(evaluation.loss, 4),
                bits ? concat(" (", fixed(*bits, 3), " bits/byte)") : "",
                evaluation.rewards ? concat(" (", fixed(100 * evaluation.rewards->accuracy, 0),
                                            "% of pairs ranked right)")
                                   : "",
                status.best && status.best->step == evaluation.step ? "  best" : "");
}

}  // namespace

TrainDisplay::TrainDisplay(Device device, const TrainStatus& start)
    : device_(std::move(device)),
      step_(start.step),
      evaluated_step_(start.evaluation ? start.evaluation->step : 0),
      sampled_step_(start.sample ? start.sample->step : 0) {}

void TrainDisplay::show(const TrainStatus& status) {
  if (status.evaluation && status.evaluation->step > evaluated_step_) {
    evaluated_step_ = status.evaluation->step;
    note(evaluation_line(status));
  }
  if (status.end) return;  // The last sample is a result, and goes to stdout.
  if (status.sample && status.sample->step > sampled_step_) {
    sampled_step_ = status.sample->step;
    note(concat("step ", sampled_step_, "  sample:\n\n", status.sample->text, '\n'));
  }
  if (std::exchange(step_, status.step) == status.step) return;
  const bool is_first = means_.empty();  // Its time is mostly that of compiling.
  remember(*status.loss);
  line_.show(concat("step ", status.step, '/', status.steps, "  loss ", fixed(*status.loss, 3),
                    is_terminal(Stream::Progress) ? curve() : "",
                    is_first ? "" : concat("  ", grouped(status.tokens_per_second), " tok/s"), "  ",
                    bytes_text(device_.stats().bytes),
                    is_first ? "" : concat("  ", duration_text(status.seconds_left), " left")));
}

/// The curve covers all steps so far: when it is full, neighbouring spans merge.
void TrainDisplay::remember(double loss) {
  if (!std::isfinite(loss)) return;
  if (last_span_steps_ == span_steps_) {
    if (means_.size() == kCurveCells) {
      for (std::size_t i = 0; i < kCurveCells / 2; ++i) {
        means_[i] = (means_[2 * i] + means_[2 * i + 1]) / 2;
      }
      means_.resize(kCurveCells / 2);
      span_steps_ *= 2;
    }
    means_.push_back(0);
    last_span_steps_ = 0;
  }
  means_.back() += (loss - means_.back()) / static_cast<double>(++last_span_steps_);
}

std::string TrainDisplay::curve() const {
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const auto [lowest, highest] = std::ranges::minmax_element(means_);
  std::string text = " ";
  for (const double mean : means_) {
    const double height = *highest > *lowest ? (mean - *lowest) / (*highest - *lowest) : 1;
    text += kBars[std::lround(height * (kBars.size() - 1))];
  }
  return text + std::string(kCurveCells - means_.size(), ' ');
}

}  // namespace weft::cli
