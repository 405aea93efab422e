#include "interruption.h"

#include <atomic>

namespace weft::cli {
namespace {

std::atomic<Trainer*> target = nullptr;

void cancel_target() {
  if (Trainer* trainer = target) trainer->cancel();
}

}  // namespace

Interruption::Interruption(Trainer& trainer) : StopSignal(cancel_target) {
  target = &trainer;
  if (came()) trainer.cancel();
}

Interruption::~Interruption() { target = nullptr; }

}  // namespace weft::cli
