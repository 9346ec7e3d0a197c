// The choice between the pool and the caller alone, by a clock that only the calls advance.
#include "runtime/core/adaptive_threading.h"

#include <gtest/gtest.h>

namespace {

int64_t now = 0, readings = 0;
int64_t readClock() {
  ++readings;
  return now;
}

class AdaptiveThreading : public testing::Test {
protected:
  /// Returns the share of the time that went to calls made alone.
  double shareAlone(int64_t calls, int64_t aloneNanoseconds, int64_t pooledNanoseconds) {
    int64_t start = now, spentAlone = 0;
    for (int64_t i = 0; i < calls; ++i) {
      int runs = 0;
      threading.call<readClock>([&](bool alone) {
        ++runs;
        now += alone ? aloneNanoseconds : pooledNanoseconds;
        spentAlone += alone ? aloneNanoseconds : 0;
      });
      EXPECT_EQ(runs, 1);
    }
    return static_cast<double>(spentAlone) / (now - start);
  }

  gradc::core::AdaptiveThreading threading{};
};

TEST_F(AdaptiveThreading, TheFirstCallsUseThePoolAndAreNotTimed) {
  readings = 0;
  EXPECT_EQ(shareAlone(16, 1, 1000), 0);
  EXPECT_EQ(readings, 0);
}

TEST_F(AdaptiveThreading, KeepsThePoolWhereItIsFaster) { EXPECT_LT(shareAlone(100'000, 8000, 1000), 0.011); }

TEST_F(AdaptiveThreading, GoesAloneWhereThatIsFaster) {
  shareAlone(32, 1000, 8000);
  EXPECT_GT(shareAlone(100'000, 1000, 8000), 0.989);
}

TEST_F(AdaptiveThreading, DoesNotSwitchForASmallGain) { EXPECT_LT(shareAlone(100'000, 950, 1000), 0.011); }

TEST_F(AdaptiveThreading, FollowsAChangeEitherWay) {
  shareAlone(10'000, 1000, 2000);
  shareAlone(2000, 2000, 1000);
  EXPECT_LT(shareAlone(100'000, 2000, 1000), 0.011);
  shareAlone(2000, 1000, 2000);
  EXPECT_GT(shareAlone(100'000, 1000, 2000), 0.989);
}

TEST_F(AdaptiveThreading, NeverTriesALongCallAlone) { EXPECT_EQ(shareAlone(10'000, 1, 2'000'000), 0); }

TEST_F(AdaptiveThreading, SurvivesAClockThatStandsStill) {
  for (int i = 0; i < 10'000; ++i)
    threading.call<readClock>([](bool) {});
  EXPECT_LT(shareAlone(100'000, 2000, 1000), 0.011);
}

} // namespace
