#include "tests/cuda/simulator/testing.h"

#include <bit>

namespace simulator {
namespace {

using testing::HasSubstr;

class Kernels : public Simulator {
protected:
  /// What `body` leaves in each thread's %r0.
  Words results(const std::string &body, unsigned threads) {
    Function *function = load(body + " st.global.b32 [%word], %r0;");
    if (!function)
      return {};
    launch(function, 1, threads);
    return download(threads);
  }

  /// The complaint about `body`, in a fresh context whose buffer starts with 256 written words.
  std::string faultOf(const std::string &body, unsigned blocks = 1) {
    TearDown();
    SetUp();
    upload(Words(256));
    testing::internal::CaptureStderr();
    Function *function = load(body);
    bool failed = !function || launch(function, blocks, 256) != success || cuCtxSynchronize() != success;
    std::string message = testing::internal::GetCapturedStderr();
    EXPECT_EQ(failed, !message.empty());
    return message;
  }
};

TEST_F(Kernels, ComputeAsTheIsaSays) {
  const std::pair<const char *, uint32_t> cases[] = {
      {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x7480U;", 0x7744ff80},
      {"bfe.s32 %r0, 0x00000f00, 8, 4;", ~0U},
      {"bfe.u32 %r0, 0xf0000000, 28, 8;", 0xf},
      {"bfi.b32 %r0, 0xfff, 0x12345678, 8, 8;", 0x1234ff78},
      {"shf.l.wrap.b32 %r0, 0x80000000, 1, 33;", 3},
      {"shf.r.clamp.b32 %r0, 5, 7, 40;", 7},
      {"shl.b32 %r0, 1, 32;", 0},
      {"shr.s32 %r0, -8, 99;", ~0U},
      {"clz.b64 %r0, 1;", 63},
      {"add.cc.s64 %rd0, -1, 1; addc.cc.s32 %r0, -1, 0; addc.s32 %r0, 3, 4;", 8},
      {"sub.cc.s64 %rd0, 0, 1; subc.cc.s32 %r0, 5, 4; subc.s32 %r0, %r0, 2;", -2},
      {"mul.hi.s32 %r0, -2, 3;", ~0U},
      {"mul.hi.u64 %rd0, -1, 7; cvt.u32.u64 %r0, %rd0;", 6},
      {"mul.wide.s16 %r0, -2, 30000;", -60000},
      {"div.s32 %r0, -2147483648, -1;", 0x80000000},
      {"rem.s32 %r0, -7, 2;", ~0U},
      {"cvt.s32.s8 %r0, 0x180;", -128},
      {"cvt.s64.s8 %rd0, 0x80; mov.b64 {_, %r0}, %rd0;", ~0U},
      {"st.global.b8 [%word], 0x80; ld.global.s8 %rd0, [%word]; mov.b64 {_, %r0}, %rd0;", ~0U},
      {"mov.b64 %rd0, -1; st.global.b32 [%word], -1; ld.global.b32 %rd0, [%word]; mov.b64 {_, %r0}, %rd0;", 0},
      {"mov.b32 %r0, {1, 2};", 0x20001},
      {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002;", 0x28800000},
      {"mul.rn.f32 %r0, 0f00000000, 0f7F800000;", 0x7fffffff},
      {"mul.rn.f32 %r0, 0f00800000, 0f3F000000;", 0x00400000},
      {"max.f32 %r0, 0f7FC00000, 0f3F800000;", 0x3f800000},
      {"max.NaN.f32 %r0, 0f7FC00000, 0f3F800000;", 0x7fffffff},
      {"min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000},
      {"max.f32 %r0, 0f80000000, 0f00000000;", 0},
      {"copysign.f32 %r0, 0fBF800000, 0f40000000;", 0xc0000000},
      {"setp.ne.f32 %p0, 0f7FC00000, 0f00000000; selp.b32 %r0, 1, 0, %p0;", 0},
      {"setp.geu.f32 %p0, 0f7FC00000, 0f00000000; selp.b32 %r0, 1, 0, %p0;", 1},
      {"setp.lt.u16 %p0, 1, -1; setp.lt.s16 %p1, 1, -1; xor.pred %p0, %p0, %p1; selp.b32 %r0, 1, 0, %p0;", 1},
      {"mov.pred %p0, -1; not.pred %p0, %p0; selp.b32 %r0, 1, 0, %p0;", 0},
      {"cvt.rni.s32.f32 %r0, 0f40200000;", 2},
      {"cvt.rzi.s32.f32 %r0, 0f7F800000;", 0x7fffffff},
      {"cvt.rzi.u32.f32 %r0, 0fC0000000;", 0},
      {"cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0},
      {"cvt.rzi.s32.f64 %r0, 0d7FF8000000000000;", 0x80000000},
      {"cvt.rmi.f32.f32 %r0, 0fBF000000;", 0xbf800000},
      {"cvt.rna.tf32.f32 %r0, 0f3F801000;", 0x3f802000},
      {"cvt.rn.bf16x2.f32 %r0, 0f3F808000, 0f3F818000;", 0x3f803f82},
      {"cvt.rn.f16x2.f32 %r0, 0f477FF000, 0f33800000;", 0x7c000001},
      // Just over half way between two float16s, by less than float32 can hold.
      {"cvt.rn.f16.f64 %rs0, 0d3FF0020000000001; cvt.u32.u16 %r0, %rs0;", 0x3c01},
      {"fma.rn.bf16 %rs0, 0x4000, 0x4040, 0x3F80; cvt.f32.bf16 %r0, %rs0;", 0x40e00000},
      {"mov.b64 %rd0, depot; st.local.b32 [%rd0+4], 9; cvta.local.u64 %rd0, %rd0; ld.b32 %r0, [%rd0+4];", 9},
  };
  for (auto [body, expected] : cases)
    EXPECT_EQ(results(body, 1), Words{expected}) << body;
}

TEST_F(Kernels, ShuffleWithinSegments) {
  const std::pair<const char *, uint32_t (*)(uint32_t)> cases[] = {
      {"shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", [](uint32_t t) { return t ^ 5; }},
      {"shfl.sync.bfly.b32 %r0, %t, 8, 0x181f, -1;", [](uint32_t t) { return t & ~8U; }},
  };
  for (auto [body, source] : cases) {
    Words expected(64);
    for (uint32_t t = 0; t < 64; ++t)
      expected[t] = source(t);
    EXPECT_EQ(results(body, 64), expected) << body;
  }
}

TEST_F(Kernels, DivergeAndMeetAgain) {
  // Odd threads sum 1 to t in a loop that lies after the shuffle at which all meet.
  Words sums = results(R"(mov.b32 %r1, 0; and.b32 %r2, %t, 1; setp.eq.b32 %p0, %r2, 0; mov.b32 %r2, %t; @!%p0 bra LOOP;
    MEET: shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1; st.shared.b32 [%slot], %r1; bar.sync 0; bra.uni END;
    LOOP: add.s32 %r1, %r1, %r2; add.s32 %r2, %r2, -1; setp.gt.s32 %p0, %r2, 0; @%p0 bra LOOP; bra.uni MEET;
    END: xor.b64 %rd0, %slot, 128; ld.shared.b32 %r0, [%rd0];)",
                       64);
  ASSERT_EQ(sums.size(), 64);
  for (uint32_t t = 0; t < 64; ++t)
    EXPECT_EQ(sums[t ^ 33], t % 2 * t * (t + 1) / 2);
}

TEST_F(Kernels, BranchByIndex) {
  std::string body = "TABLE: .branchtargets B, A, END; mov.b32 %r0, 1; brx.idx %t, TABLE;"
                     "A: add.s32 %r0, %r0, 10; B: add.s32 %r0, %r0, 100; END:";
  EXPECT_EQ(results(body, 3), (Words{101, 111, 1}));
  EXPECT_THAT(faultOf(body), HasSubstr("a branch's index is out of bounds"));
}

/// Row and column of element i of a lane's fragment, by the formulas of the PTX ISA.
struct Fragments {
  using Place = std::pair<int, int> (*)(int group, int member, int i);
  const char *opcode;
  int packed;
  Place a, b;
  uint32_t (*encode)(float);
};

TEST_F(Kernels, MultiplyMatrices) {
  Fragments::Place halfA = [](int g, int m, int i) {
    return std::pair(i < 2 || (i >= 4 && i < 6) ? g : g + 8, m * 2 + (i & 1) + (i < 4 ? 0 : 8));
  };
  Fragments::Place halfB = [](int g, int m, int i) { return std::pair(m * 2 + (i & 1) + (i < 2 ? 0 : 8), g); };
  const Fragments kinds[] = {
      {"m16n8k16.row.col.f32.f16.f16.f32", 2, halfA, halfB,
       [](float x) -> uint32_t { return std::bit_cast<uint16_t>(static_cast<_Float16>(x)); }},
      {"m16n8k16.row.col.f32.bf16.bf16.f32", 2, halfA, halfB, [](float x) { return std::bit_cast<uint32_t>(x) >> 16; }},
      {"m16n8k8.row.col.f32.tf32.tf32.f32", 1,
       [](int g, int m, int i) { return std::pair(i == 0 || i == 2 ? g : g + 8, i < 2 ? m : m + 4); },
       [](int g, int m, int i) { return std::pair(i == 0 ? m : m + 4, g); },
       [](float x) { return std::bit_cast<uint32_t>(x) | 0x1fff; }}};
  auto left = [](std::pair<int, int> at) -> float { return (at.first * 17 + at.second * at.second) % 23 + 1; };
  auto right = [](std::pair<int, int> at) -> float { return (at.first * 5 + at.second * 11) % 19 - 20; };
  for (const Fragments &kind : kinds) {
    Words words(32 * 8);
    for (int lane = 0; lane < 32; ++lane)
      for (int i = 0; i < 6 * kind.packed; ++i) {
        int inB = i - 4 * kind.packed;
        float value = inB < 0 ? left(kind.a(lane / 4, lane % 4, i)) : right(kind.b(lane / 4, lane % 4, inB));
        words[lane * 8 + i / kind.packed] |= kind.encode(value) << i % kind.packed * 16;
      }
    upload(words);
    launch(load(std::string("mad.wide.u32 %rd0, %t, 32, %buffer; ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%rd0];"
                            "ld.global.v2.b32 {%r4, %r5}, [%rd0+16]; mma.sync.aligned.") +
                kind.opcode +
                " {%r0, %r1, %r2, %r3}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {0, 0f3F800000, 0f40000000, 0f40400000};"
                "st.global.v4.b32 [%rd0], {%r0, %r1, %r2, %r3};"),
           1, 32);
    words = download(words.size());
    for (int lane = 0; lane < 32; ++lane)
      for (int i = 0; i < 4; ++i) {
        float sum = i;
        for (int k = 0; k < 8 * kind.packed; ++k)
          sum += left({lane / 4 + (i < 2 ? 0 : 8), k}) * right({k, lane % 4 * 2 + (i & 1)});
        ASSERT_EQ(std::bit_cast<float>(words[lane * 8 + i]), sum) << kind.opcode << ", lane " << lane;
      }
  }
}

TEST_F(Kernels, StopAtEachFault) {
  const std::pair<const char *, const char *> cases[] = {
      {"\nadd.rz.f32 %r0, %r0, %r0;", "kernel test, PTX line 6: unknown instruction `add.rz.f32`"},
      {"\nst.global.b32 [%word+3076], 0;", "kernel test, PTX line 6, block 0: out-of-bounds access to global memory"},
      {"ld.global.b32 %r0, [%word+-4];", "out-of-bounds access to global"},
      {"st.shared.b32 [%slot+4], 0;", "out-of-bounds access to shared memory, 4 bytes at 1024, by thread 255"},
      {"st.local.b32 [depot+16], 0;", "out-of-bounds access to local"},
      {"ld.global.v2.b32 {%r0, %r1}, [%word];", "misaligned access to global"},
      {"ld.global.b32 %r0, [%word+4];", "read of unwritten global"},
      {"st.shared.b16 [%slot], 0; ld.shared.b32 %r0, [%slot];", "read of unwritten shared"},
      {"ld.local.b32 %r0, [depot];", "read of unwritten local"},
      {"mov.u32 %r0, %ctaid.x; setp.eq.b32 %p0, %r0, 1; @%p0 bra READ; st.shared.b32 [%slot], 0;"
       "READ: ld.shared.b32 %r0, [%slot];",
       "block 1: read of unwritten shared"},
      {"st.shared.b32 [%slot], 0; ld.shared.b32 %r0, [dynamic];", "a read after another thread's write of shared"},
      {"st.shared.b32 [%slot], 0; bar.sync 0; ld.shared.b32 %r0, [dynamic+1020]; st.shared.b32 [%slot], 1;",
       "a write after another thread's read of shared"},
      {"st.shared.b32 [dynamic], %t;", "a write after another thread's write of shared"},
      {"st.global.b32 [%word], %ctaid.x; bar.sync 0;", "block 1: race: a write after another thread's write of global"},
      {"ld.global.b32 %r0, [%word]; setp.eq.b32 %p0, %ctaid.x, 0; @%p0 bra END; bar.sync 0;"
       "st.global.b32 [%word], 1; END:",
       "block 1: race: a write after another thread's read of global"},
      {"setp.lt.u32 %p0, %t, 32; @%p0 bra END; bar.sync 0; END:", "not every thread of the block reaches"},
      {"setp.eq.u32 %p0, %t, 40; @%p0 bra END; bar.sync 0; END: bar.sync 0;", "not every thread of the block reaches"},
      {"setp.eq.u32 %p0, %t, 40; @%p0 bra END; shfl.sync.bfly.b32 %r0, %t, 1, 31, -1; END:",
       "not every thread of the warp reaches"},
  };
  for (auto [body, message] : cases)
    EXPECT_THAT(faultOf(body, 2), HasSubstr(message)) << body;
  EXPECT_EQ(cuCtxSynchronize(), illegalAddress);
}

TEST_F(Kernels, AllowWhatIsOrderedOrHarmless) {
  for (const char *body : {
           "st.shared.b32 [%slot], 0; bar.sync 0; ld.shared.b32 %r0, [dynamic]; bar.sync 0; st.shared.b32 [%slot], 1;",
           "cvt.u64.u32 %rd0, %t; st.shared.b8 [%rd0], %t;",
           "st.global.b32 [%buffer], 7;",
       })
    EXPECT_EQ(faultOf(body, 2), "") << body;
}

} // namespace
} // namespace simulator
