#include "dsl/diagnostics.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/limits.hpp"

namespace weir {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) != 0x80; }

std::size_t characters_in(std::string_view text) {
  return static_cast<std::size_t>(std::count_if(text.begin(), text.end(), starts_character));
}

/// Terminal cells. From U+3000 on, nearly all characters in use take two.
std::size_t width_of(std::string_view text) {
  auto wide = [](char byte) { return static_cast<unsigned char>(byte) >= 0xE3; };
  return characters_in(text) + static_cast<std::size_t>(std::count_if(text.begin(), text.end(), wide));
}

/// Keeps a file's control characters from acting on the terminal.
std::string printable(std::string text) {
  for (char& byte : text) {
    if (static_cast<unsigned char>(byte) < 0x20 || byte == 0x7F) byte = ' ';
  }
  return text;
}

/// The line, shortened around the fault if it is long, and a caret under the fault.
std::string excerpt(std::string_view line, int number, std::size_t at, std::size_t length) {
  constexpr std::size_t reach = 100;
  std::size_t from = at > reach ? at - reach / 2 : 0;
  std::size_t until = std::min(line.size(), at + reach);
  while (from < at && !starts_character(line[from])) ++from;
  while (until < line.size() && !starts_character(line[until])) ++until;
  std::string before = (from > 0 ? "..." : "") + std::string(line.substr(from, at - from));
  std::string_view rest = line.substr(at, until - at);
  std::size_t marked = std::max<std::size_t>(width_of(rest.substr(0, length)), 1);
  return fmt::format("{:>5} | {}{}\n      | {}^{}\n", number, printable(before + std::string(rest)),
                     until < line.size() ? "..." : "", std::string(width_of(before), ' '),
                     std::string(marked - 1, '~'));
}

/// From the working folder, if the file is within it.
std::string shown_name(const std::filesystem::path& file) {
  if (file.empty()) return "job";
  std::error_code ignored;
  const std::string relative =
      file.lexically_normal().lexically_relative(std::filesystem::current_path(ignored));
  return printable(relative.empty() || relative.starts_with("..") ? file.string() : relative);
}

}  // namespace

Place Text::place_of(std::size_t offset, std::size_t length) const {
  if (!place.known()) return place;
  offset = std::min(offset, value.size());
  length = std::min(length, value.size() - offset);
  if (origins.empty()) return {place.offset + offset, length};
  return {origins[offset], origins[offset + length] - origins[offset]};
}

Diagnostics::Diagnostics(const std::filesystem::path& file, std::string_view source)
    : file_name_(shown_name(file)), source_(source), line_starts_{0} {
  bool ascii = characters_in(source) == source.size();
  for (std::size_t at = 0; at < source.size(); ++at) {
    if (source[at] == '\n') line_starts_.push_back(at + 1);
    if (!ascii && starts_character(source[at])) character_starts_.push_back(static_cast<std::uint32_t>(at));
  }
}

void Diagnostics::error(Place place, std::string message, std::string hint) {
  ++count_;
  if (full()) return;
  auto same = [&](const Entry& entry) {
    return entry.place.offset == place.offset && entry.message == message;
  };
  if (std::none_of(entries_.begin(), entries_.end(), same)) {
    entries_.push_back({place, std::move(message), std::move(hint)});
  }
}

bool Diagnostics::full() const { return entries_.size() > limits::job_errors; }

int Diagnostics::line_of(Place place) const {
  return static_cast<int>(std::upper_bound(line_starts_.begin(), line_starts_.end(), place.offset) -
                          line_starts_.begin());
}

std::size_t Diagnostics::offset_of(std::size_t line, std::size_t column) const {
  if (line == 0 || line > line_starts_.size()) return source_.size();
  std::size_t start = line_starts_[line - 1];
  std::size_t skipped = std::max<std::size_t>(column, 1) - 1;
  if (character_starts_.empty()) return std::min(start + skipped, source_.size());
  auto first = std::lower_bound(character_starts_.begin(), character_starts_.end(), start);
  std::size_t index = static_cast<std::size_t>(first - character_starts_.begin()) + skipped;
  return index < character_starts_.size() ? character_starts_[index] : source_.size();
}

std::string_view Diagnostics::line_text(int line) const {
  std::string_view text = source_.substr(line_starts_[line - 1]);
  text = text.substr(0, text.find('\n'));
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text;
}

Compiled Diagnostics::finish(std::span<const std::string> secrets) const {
  std::vector<Entry> entries = entries_;
  bool cut_short = full();
  if (cut_short) entries.pop_back();
  std::stable_sort(entries.begin(), entries.end(),
                   [](const Entry& a, const Entry& b) { return a.place.offset < b.place.offset; });
  Compiled result;
  for (const Entry& entry : entries) {
    constexpr std::size_t longest_message = 1000;
    auto fit = [&](const std::string& text) {
      std::string shown = printable(mask(text, secrets));
      std::size_t until = longest_message;
      while (until < shown.size() && !starts_character(shown[until])) ++until;
      return until < shown.size() ? shown.substr(0, until) + "..." : shown;
    };
    Diagnostic error{.message = fit(entry.message), .hint = fit(entry.hint)};
    if (entry.place.known()) {
      error.line = line_of(entry.place);
      std::string_view line = line_text(error.line);
      std::size_t at = std::min(entry.place.offset - line_starts_[error.line - 1], line.size());
      std::string before = mask(std::string(line.substr(0, at)), secrets);
      std::string shown = mask(std::string(line), secrets);
      error.column = static_cast<int>(characters_in(line.substr(0, at))) + 1;
      error.length = std::max(static_cast<int>(characters_in(line.substr(at, entry.place.length))), 1);
      result.report +=
          fmt::format("{}:{}:{}: error: {}\n", file_name_, error.line, error.column, error.message);
      result.report += excerpt(shown, error.line, std::min(before.size(), shown.size()), entry.place.length);
    } else {
      result.report += fmt::format("{}: error: {}\n", file_name_, error.message);
    }
    if (!error.hint.empty()) result.report += fmt::format("      = help: {}\n", error.hint);
    result.errors.push_back(std::move(error));
  }
  if (cut_short) result.report += fmt::format("Stopped after {} errors.\n", limits::job_errors);
  return result;
}

std::string mask(std::string text, std::span<const std::string> secrets) {
  constexpr std::string_view stars = "***";
  // Marking first lets one secret overlap or hold another.
  std::vector<bool> hidden;
  for (const std::string& secret : secrets) {
    if (secret.empty()) continue;
    for (std::size_t at = text.find(secret); at != std::string::npos;
         at = text.find(secret, at + secret.size())) {
      hidden.resize(text.size());
      std::fill_n(hidden.begin() + static_cast<std::ptrdiff_t>(at), secret.size(), true);
    }
  }
  if (hidden.empty()) return text;
  std::string masked;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!hidden[at]) {
      masked += text[at];
    } else if (at == 0 || !hidden[at - 1]) {
      masked += stars;
    }
  }
  return masked;
}

}  // namespace weir
