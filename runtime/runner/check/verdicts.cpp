#include "runtime/runner/check/verdicts.h"

#include "runtime/formats/error.h"
#include "runtime/formats/file.h"
#include "runtime/formats/literal.h"
#include "runtime/runner/files.h"
#include "runtime/runner/stopwatch.h"

#include <algorithm>

namespace gradc::runner {
namespace {

constexpr const char *statusNames[] = {"passed", "failed", "skipped", "updated"};
constexpr size_t mostMessagesToPrint = 10;

/// For an element's content and for an attribute alike. XML has no way to write most control characters.
std::string escapeXml(const std::string &text) {
  std::string escaped;
  for (unsigned char c : formats::asUtf8(text))
    if (std::string_view("&<>\"\n\t").find(c) != std::string_view::npos)
      escaped += "&#" + std::to_string(c) + ";";
    else
      escaped += c < ' ' ? '?' : c;
  return escaped;
}

} // namespace

Verdicts::Verdicts(std::string suite, const Options &options) : suite(std::move(suite)), options(options) {}

void Verdicts::judge(const std::string &name, const std::function<Verdict()> &test) {
  Stopwatch stopwatch;
  Verdict verdict;
  try {
    verdict = test();
  } catch (const formats::Error &error) {
    verdict.fail(error.what());
  }
  cases.push_back({name, verdict, stopwatch.seconds()});
  if (options.json)
    return;
  Strings lines = verdict.messages;
  if (size_t all = lines.size(); all > mostMessagesToPrint) {
    lines.resize(mostMessagesToPrint);
    lines.push_back("and " + std::to_string(all - mostMessagesToPrint) + " more, which --json lists");
  }
  lines.insert(
      lines.begin(),
      format("%-8s%s", verdict.status == Verdict::failed ? "FAILED" : statusNames[verdict.status], name.c_str()));
  printLine(join(lines, "\n  "));
}

void Verdicts::conclude() const {
  if (options.junit)
    formats::writeText(*options.junit, junit());
  if (options.json)
    printLine(json());
  if (count(Verdict::failed) > 0)
    throw formats::Error(std::to_string(count(Verdict::failed)) + " of " + counted(cases.size(), "case") + " failed");
  if (count(Verdict::skipped) == cases.size())
    throw formats::Error("nothing could be checked");
}

int64_t Verdicts::count(Verdict::Status status) const {
  return std::ranges::count(cases, status, [](const Case &each) { return each.verdict.status; });
}

std::string Verdicts::json() const {
  Members members;
  for (Verdict::Status status : {Verdict::passed, Verdict::failed, Verdict::skipped, Verdict::updated})
    members.emplace_back(statusNames[status], std::to_string(count(status)));
  Strings items;
  for (const auto &[name, verdict, seconds] : cases) {
    Strings messages;
    std::ranges::transform(verdict.messages, std::back_inserter(messages), formats::quoteJson);
    items.push_back(jsonObject({{"name", formats::quoteJson(name)},
                                {"status", formats::quoteJson(statusNames[verdict.status])},
                                {"messages", jsonList(messages)}}));
  }
  members.emplace_back("cases", jsonList(items));
  return jsonObject(members);
}

std::string Verdicts::junit() const {
  std::string body, model = escapeXml(suite);
  double total = 0;
  for (const auto &[name, verdict, seconds] : cases) {
    total += seconds;
    body += format(R"(    <testcase classname="%s" name="%s" time="%.3f">)", model.c_str(), escapeXml(name).c_str(),
                   seconds);
    if (verdict.status == Verdict::failed)
      body += format(R"(<failure message="%s">%s</failure>)", escapeXml(verdict.messages[0]).c_str(),
                     escapeXml(join(verdict.messages, "\n")).c_str());
    if (verdict.status == Verdict::skipped)
      body += format(R"(<skipped message="%s"/>)", escapeXml(verdict.messages[0]).c_str());
    body += "</testcase>\n";
  }
  return format(R"(%s"%s" tests="%zu" failures="%ld" errors="0" skipped="%ld" time="%.3f">
%s  </testsuite>
</testsuites>
)",
                junitStart, model.c_str(), cases.size(), count(Verdict::failed), count(Verdict::skipped), total,
                body.c_str());
}

} // namespace gradc::runner
