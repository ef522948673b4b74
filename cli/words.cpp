#include "cli/words.hpp"

#include <fmt/core.h>

#include <array>

#include "runtime/formats/print_value.hpp"

namespace weir {
namespace {

std::string scaled(double number, double base, const std::array<const char*, 5>& units) {
  std::size_t unit = 0;
  for (; number >= 999.5 && unit + 1 < units.size(); ++unit) number /= base;
  int places = number < 9.995 ? 2 : number < 99.95 ? 1 : 0;
  if (unit == 0) places = number > 0 && number < 0.95 ? 1 : 0;
  return fmt::format("{:.{}f}{}", number, places, units[unit]);
}

}  // namespace

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string rounded(double number) { return scaled(number, 1000, {"", "k", "M", "G", "T"}); }

std::string bytes_in_words(std::uint64_t bytes) {
  return scaled(static_cast<double>(bytes), 1024, {" B", " KiB", " MiB", " GiB", " TiB"});
}

std::string duration_in_words(Micros duration) {
  struct Unit {
    Micros size;
    const char* name;
  };
  constexpr std::array<Unit, 5> units = {
      {{day, "d"}, {hour, "h"}, {minute, "m"}, {second, "s"}, {millisecond, "ms"}}};
  if (duration <= 0) return "0s";
  Micros grain = duration > day ? hour : duration > hour ? minute : duration > second ? second : millisecond;
  Micros grains = (duration - 1) / grain + 1;
  std::string text;
  for (const Unit& unit : units) {
    if (unit.size < grain || grains < unit.size / grain) continue;
    text += fmt::format("{}{}", grains / (unit.size / grain), unit.name);
    grains %= unit.size / grain;
  }
  return text;
}

std::string time_in_words(Micros instant, const std::string& zone) {
  return to_text(Timestamp{instant}, Zone(zone));
}

std::string printable(std::string_view text) {
  std::string safe;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    // U+0080 to U+009F are control characters too.
    bool wide_control = byte == 0xc2 && at + 1 < text.size() && (text[at + 1] & 0xe0) == 0x80;
    if (wide_control) byte = static_cast<unsigned char>(text[++at]);
    bool control = wide_control || byte == 0x7f || (byte < ' ' && byte != '\n' && byte != '\t');
    safe += control ? fmt::format("\\x{:02x}", byte) : std::string(1, text[at]);
  }
  return safe;
}

}  // namespace weir
