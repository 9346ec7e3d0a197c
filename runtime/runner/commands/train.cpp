#include "runtime/runner/commands/commands.h"
#include "runtime/runner/train/trainer.h"

namespace gradc::runner {
namespace {

std::string asJson(const Outcome &outcome) {
  const Position &position = outcome.position;
  Strings losses(outcome.losses.size());
  std::ranges::transform(outcome.losses, losses.begin(), jsonNumber);
  Members members{{"epochs", std::to_string(position.epoch)},
                  {"steps", std::to_string(outcome.steps)},
                  {"loss", outcome.loss ? jsonNumber(*outcome.loss) : "null"},
                  {"losses", jsonList(losses)},
                  {"seconds", jsonNumber(outcome.seconds)},
                  {"interrupted", outcome.interrupted ? "true" : "false"}};
  auto addScores = [&](const std::string &prefix, const Scores &scores) {
    members.emplace_back(prefix + "loss", jsonNumber(scores.loss));
    if (!std::isnan(scores.accuracy))
      members.emplace_back(prefix + "accuracy", jsonNumber(scores.accuracy));
  };
  if (!std::isnan(outcome.validation.loss)) {
    members.emplace_back("stopped_early", outcome.stoppedEarly ? "true" : "false");
    addScores("validation_", outcome.validation);
    if (position.bestEpoch > 0) {
      members.emplace_back("best_epoch", std::to_string(position.bestEpoch));
      addScores("best_", position.best);
    }
  }
  return jsonObject(members);
}

std::string asText(const Outcome &outcome, const Options &options) {
  const Position &position = outcome.position;
  std::string text = outcome.loss ? format("loss %#.5g after ", *outcome.loss) : "";
  text += counted(position.epoch, "epoch") + " (" + counted(outcome.steps, "step") + " in " +
          durationText(outcome.seconds) + ")";
  text += outcome.interrupted ? ", interrupted" : outcome.stoppedEarly ? ", stopped early" : "";
  text += options.save ? "; saved to " + *options.save : "; not saved, as there is no --save";
  if (std::isnan(outcome.validation.loss))
    return text;
  text += "\nvalidation " + scoresText(outcome.validation);
  if (position.bestEpoch > 0)
    text += format("; the best is epoch %ld, with %s", position.bestEpoch, scoresText(position.best).c_str());
  return text;
}

} // namespace

void train(const Options &options) {
  Ranks ranks;
  Outcome outcome = Trainer(options, ranks).run();
  if (ranks.leads())
    printLine(options.json ? asJson(outcome) : asText(outcome, options));
  ranks.leave();
}

} // namespace gradc::runner
