#include "runtime/formats/scan.hpp"

#include "dsl/limits.hpp"
#include "runtime/formats/bytes64.hpp"
#include "runtime/formats/csv_quotes.hpp"
#include "runtime/formats/text.hpp"

namespace weir {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::size_t block_bytes = 64;

bool starts_field(std::string_view record, std::size_t at, const Layout& layout) {
  while (layout.spaced && at > 0 && record[at - 1] == ' ' && layout.separator != ' ') --at;
  return at == 0 || record[at - 1] == layout.separator;
}

/// The first quote from `at` on that is not doubled. The text's last byte counts as one.
std::size_t closing_quote(std::string_view text, std::size_t at) {
  while ((at = text.find('"', at)) != npos && at + 1 < text.size() && text[at + 1] == '"') at += 2;
  return at;
}

enum class Listing : std::uint8_t { records, fields };

template <class Vectors, Listing listing>
CsvRun scan_run(std::string_view text, std::size_t from, const Layout& layout, std::uint32_t* ends) {
  const char separator = layout.separator;
  const char line_end = layout.line_end;
  std::uint32_t* out = ends;
  std::size_t records = 0, last_block = 0;
  std::uint64_t last_line_ends = 0, any_quotes = 0, any_doubled = 0, any_returns = 0;
  // What the block before ended with.
  std::uint64_t quoted = 0, after_mark = 1, after_close = 0;

  for (std::size_t at = from; at + block_bytes < text.size(); at += block_bytes) {
    const char* block = text.data() + at;
    std::uint64_t line_ends = Vectors::find(block, line_end);
    std::uint64_t marks = line_ends | Vectors::find(block, separator);
    std::uint64_t quotes = Vectors::find(block, '"');
    std::uint64_t returns = Vectors::find(block, '\r');
    std::uint64_t odd = 0;
    if ((quotes | quoted | after_close) != 0) {
      std::uint64_t inside = within_quotes<Vectors>(quotes, quoted);
      std::uint64_t closing = quotes & ~inside;
      std::uint64_t follows_close = closing << 1 | after_close;
      std::uint64_t may_follow = marks | quotes | (returns & Vectors::find(block + 1, line_end));
      odd = (quotes & inside & ~(marks << 1 | after_mark | follows_close)) | (follows_close & ~may_follow);
      after_close = closing >> 63;
      any_quotes |= quotes;
      any_doubled |= quotes & follows_close;
      marks &= ~inside & (odd ^ (odd - 1));
      line_ends &= marks;
    }
    after_mark = marks >> 63;
    any_returns |= returns;
    records += static_cast<std::size_t>(std::popcount(line_ends));
    last_block = line_ends != 0 ? at : last_block;
    last_line_ends = line_ends != 0 ? line_ends : last_line_ends;
    if constexpr (listing == Listing::fields) out = Vectors::list(marks, static_cast<std::uint32_t>(at), out);
    if (odd != 0) break;
  }

  std::size_t end =
      records == 0 ? from : last_block + static_cast<std::size_t>(std::bit_width(last_line_ends));
  while (out != ends && out[-1] >= end) --out;
  return {end,
          records,
          static_cast<std::size_t>(out - ends),
          any_quotes != 0,
          any_doubled != 0,
          any_returns != 0};
}

}  // namespace

std::size_t count_bytes(std::string_view text, char c) {
  return with_vectors([=]<class Vectors>(Vectors) {
    std::size_t count = 0;
    std::size_t at = 0;
    for (; at + block_bytes <= text.size(); at += block_bytes) {
      count += static_cast<std::size_t>(std::popcount(Vectors::find(text.data() + at, c)));
    }
    return count + static_cast<std::size_t>(std::count(text.begin() + at, text.end(), c));
  });
}

std::optional<std::size_t> CsvRecordScan::find_end(std::string_view text, const Layout& layout, Input input) {
  while (at_ < text.size() || opened_) {
    if (!opened_) {
      if (text[at_] == layout.line_end) return at_;
      if (text[at_] == '"' && starts_field(text, at_, layout)) opened_ = at_;
      ++at_;
      continue;
    }
    at_ = std::min(closing_quote(text, at_), text.size());
    if (at_ + 1 >= text.size() && input == Input::open) return std::nullopt;
    char next = at_ + 1 < text.size() ? text[at_ + 1] : layout.line_end;
    if (at_ == text.size() || (next != layout.separator && !is_space(next))) {
      std::size_t line_end = text.substr(0, at_).find(layout.line_end, *opened_);
      if (line_end != npos) return line_end;
    }
    opened_.reset();
    ++at_;
  }
  return input == Input::ended ? std::optional(text.size()) : std::nullopt;
}

CsvFault split_csv_record(std::string_view record, const Layout& layout, std::uint32_t base,
                          std::vector<std::uint32_t>& ends) {
  auto skip = [&](std::size_t& at, std::string_view bytes) {
    while (at < record.size() && record[at] != layout.separator && bytes.find(record[at]) != npos) ++at;
  };
  for (std::size_t at = 0, fields = 0; fields < limits::input_fields; ++at, ++fields) {
    if (layout.spaced) skip(at, " ");
    if (at < record.size() && record[at] == '"') {
      at = closing_quote(record, at + 1);
      if (at == npos) return CsvFault::unclosed_quote;
      skip(++at, " \t\r");
      if (at < record.size() && record[at] != layout.separator) return CsvFault::text_after_quote;
    } else {
      at = std::min(record.find(layout.separator, at), record.size());
    }
    ends.push_back(base + static_cast<std::uint32_t>(at));
    if (at == record.size()) return CsvFault::none;
  }
  return CsvFault::too_many_fields;
}

std::vector<std::string> csv_fields(std::string_view record, const Layout& layout) {
  std::vector<std::uint32_t> ends;
  std::vector<std::string> fields;
  if (split_csv_record(record, layout, 0, ends) != CsvFault::none) return fields;
  Buffer padded;
  Buffer plain;
  std::size_t begin = 0;
  for (std::size_t end : ends) {
    std::string_view field = trimmed(record.substr(begin, end - begin));
    if (field.size() >= 2 && field.starts_with('"') && field.ends_with('"')) {
      padded.clear();
      padded.append(field.substr(1, field.size() - 2));
      plain.reserve(padded.size());
      field = trimmed({plain.data(), undouble_quotes(padded.view(), plain.data())});
    }
    fields.emplace_back(field);
    begin = end + 1;
  }
  return fields;
}

CsvRun scan_csv_run(std::string_view text, std::size_t from, const Layout& layout, std::uint32_t* ends) {
  return with_vectors([&]<class Vectors>(Vectors) {
    return ends == nullptr ? scan_run<Vectors, Listing::records>(text, from, layout, ends)
                           : scan_run<Vectors, Listing::fields>(text, from, layout, ends);
  });
}

std::uint32_t* list_json_stops(std::string_view text, std::size_t from, std::uint32_t* out) {
  return with_vectors([=]<class Vectors>(Vectors) {
    std::uint32_t* end = out;
    for (std::size_t at = from; at + block_bytes <= text.size(); at += block_bytes) {
      std::uint64_t stops = Vectors::find(text.data() + at, ',') | Vectors::find(text.data() + at, '}') |
                            Vectors::find(text.data() + at, ']');
      end = Vectors::list(stops, static_cast<std::uint32_t>(at), end);
    }
    return end;
  });
}

std::size_t BraceScan::last_close(std::string_view text) {
  return with_vectors([&]<class Vectors>(Vectors) {
    std::size_t last = 0;
    for (std::size_t at = 0; at < text.size(); at += block_bytes) {
      const char* block = text.data() + at;
      if (escaped_ || at + block_bytes > text.size() || Vectors::find(block, '\\') != 0) {
        for (std::size_t i = at; i < std::min(at + block_bytes, text.size()); ++i) {
          if (closes(text[i])) last = i + 1;
        }
        continue;
      }
      std::uint64_t quoted = in_string_ ? ~0ULL : 0;
      std::uint64_t outside = ~within_quotes<Vectors>(Vectors::find(block, '"'), quoted);
      std::uint64_t opening = Vectors::find(block, '{') & outside;
      in_string_ = quoted != 0;
      for (std::uint64_t closing = Vectors::find(block, '}') & outside; closing != 0;
           closing &= closing - 1) {
        std::uint64_t before = opening & (closing ^ (closing - 1));
        opening ^= before;
        depth_ += static_cast<std::size_t>(std::popcount(before));
        if (depth_ > 0 && --depth_ == 0) last = at + static_cast<std::size_t>(std::countr_zero(closing)) + 1;
      }
      depth_ += static_cast<std::size_t>(std::popcount(opening));
    }
    return last;
  });
}

}  // namespace weir
