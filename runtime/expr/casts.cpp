// CAST and TRY_CAST. Text is read as a source reads it, and printed as a sink prints it.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "runtime/data/decimal.hpp"
#include "runtime/expr/kernel.hpp"
#include "runtime/expr/time_text.hpp"
#include "runtime/formats/parse_value.hpp"
#include "runtime/formats/print_value.hpp"
#include "runtime/formats/quick_values.hpp"

namespace weir::expr {
namespace {

constexpr std::size_t longest_value_shown = 60;

/// What a cast does with a value that it can't convert.
class Refusal {
 public:
  explicit Refusal(const Site& site)
      : type_(site.call.type), tolerant_(site.call.function == "try_cast"), times_(site.zone) {}

  std::nullopt_t out_of_range() const {
    if (!tolerant_) overflow(type_);
    return std::nullopt;
  }

  std::nullopt_t misread(Misread why, Text text) const {
    if (tolerant_) return std::nullopt;
    const Text shown = text.substr(0, bytes_of_characters(text, longest_value_shown));
    throw Failure(fmt::format("can't cast {} to {}: {} (TRY_CAST would give NULL)", json_string(shown),
                              to_string(type_), explain(why, text, type_, times_)));
  }

 private:
  Type type_;
  bool tolerant_;
  TimeParser times_;
};

Kernel to_string_kernel(const Site& site) {
  const Type from = site.argument_type(0);
  switch (from.kind) {
    case TypeKind::boolean:
      return row_kernel([](TextWriter& out, Int value) {
        return out.finish(print_bool(out.room(print_room), value != 0));
      });
    case TypeKind::integer:
      return row_kernel(
          [](TextWriter& out, Int value) { return out.finish(print_int(out.room(print_room), value)); });
    case TypeKind::floating:
      return row_kernel(
          [](TextWriter& out, double value) { return out.finish(print_float(out.room(print_room), value)); });
    case TypeKind::timestamp:
      return row_kernel(
          [printer = std::make_shared<TimestampPrinter>(site.zone)](TextWriter& out, Micros value) {
            return out.finish(printer->print(out.room(print_room), value));
          });
    default:
      return with_exact(from, [&]<class T>(T) {
        return row_kernel([from](TextWriter& out, T value) {
          return out.finish(print_decimal(out.room(print_room), value, from.scale));
        });
      });
  }
}

/// As a cast from a decimal does, it cuts off a fraction.
Misread parse_whole_part(Text text, Int& value) {
  if (std::uint64_t number = 0; quick::few_digits(text, number)) {
    value = static_cast<Int>(number);
    return Misread::none;
  }
  const Misread why = parse_int(text, value);
  if (why != Misread::has_fraction || text.find_first_of("eE") != Text::npos) return why;
  const Text whole = text.substr(0, text.find('.'));
  value = 0;
  return whole.find_first_of("0123456789") == Text::npos ? Misread::none : parse_int(whole, value);
}

template <class T, class Parse>
Kernel parse_kernel(const Site& site, Parse parse) {
  return row_kernel([refusal = Refusal(site), parse](Text text) -> std::optional<T> {
    T value{};
    const Misread why = parse(text, value);
    return why == Misread::none ? std::optional(value) : refusal.misread(why, text);
  });
}

Kernel from_string_kernel(const Site& site) {
  const Type to = site.call.type;
  switch (to.kind) {
    case TypeKind::boolean: return parse_kernel<bool>(site, parse_bool);
    case TypeKind::integer:
      return parse_kernel<Int>(site, [](Text text, Int& value) { return parse_whole_part(text, value); });
    case TypeKind::floating:
      return parse_kernel<double>(site, [](Text text, double& value) { return parse_float(text, value); });
    case TypeKind::timestamp:
      return parse_kernel<Micros>(site, [times = TimeParser(site.zone)](Text text, Micros& value) {
        return times.parse(text, value);
      });
    default:
      return with_exact(to, [&]<class T>(T) {
        return parse_kernel<T>(site, [to](Text text, T& value) {
          Int128 wide = 0;
          const Misread why = parse_decimal(text, to, wide);
          value = static_cast<T>(wide);
          return why;
        });
      });
  }
}

template <class Out>
std::optional<Out> narrowed(std::optional<Int128> value, Type to, const Refusal& refusal) {
  const bool fits = value && (to.kind == TypeKind::decimal ? decimal::fits(*value, to.precision)
                                                           : *value == static_cast<Int>(*value));
  return fits ? std::optional(static_cast<Out>(*value)) : refusal.out_of_range();
}

Kernel from_float_kernel(const Site& site) {
  const Type to = site.call.type;
  if (to == Type::boolean()) return row_kernel([](double value) { return value != 0; });
  if (to == Type::integer()) {
    return row_kernel([refusal = Refusal(site)](double value) {
      return value >= -0x1p63 && value < 0x1p63 ? std::optional(static_cast<Int>(value))
                                                : refusal.out_of_range();
    });
  }
  return with_exact(to, [&]<class Out>(Out) {
    return row_kernel([to, refusal = Refusal(site)](double value) {
      return narrowed<Out>(decimal::from_double(value, to.scale), to, refusal);
    });
  });
}

/// From a bool, an int or a decimal.
template <class In>
Kernel from_exact_kernel(const Site& site) {
  const Type from = site.argument_type(0);
  const Type to = site.call.type;
  if (to == Type::boolean()) return row_kernel([](In value) { return value != 0; });
  if (to == Type::floating()) {
    return row_kernel([from](In value) {
      return from.scale == 0 ? static_cast<double>(value) : decimal::to_double(value, from.scale);
    });
  }
  if (to == Type::integer()) {
    return row_kernel([to, one = static_cast<In>(decimal::power_of_ten(from.scale)), refusal = Refusal(site)](
                          In value) { return narrowed<Int>(value / one, to, refusal); });
  }
  const int whole_digits = from.kind == TypeKind::decimal ? from.precision - from.scale : 19;
  return with_exact(to, [&]<class Out>(Out) {
    if (to.scale >= from.scale && to.precision - to.scale >= whole_digits) {
      const auto factor = static_cast<Out>(decimal::power_of_ten(to.scale - from.scale));
      return row_kernel([factor](In value) { return static_cast<Out>(value) * factor; });
    }
    return row_kernel([from, to, refusal = Refusal(site)](In value) {
      return narrowed<Out>(decimal::rescale(value, from.scale, to.scale), to, refusal);
    });
  });
}

Kernel make_cast(const Site& site) {
  if (site.call.type == Type::string()) return to_string_kernel(site);
  switch (storage_of(site.argument_type(0))) {
    case Storage::text: return from_string_kernel(site);
    case Storage::f64: return from_float_kernel(site);
    case Storage::i128: return from_exact_kernel<Int128>(site);
    case Storage::i64: break;
  }
  return from_exact_kernel<Int>(site);
}

/// Java's spelling: always a point, and an exponent outside 0.001 to 10,000,000.
char* print_java_float(char* out, double value) {
  if (!std::isfinite(value))
    return fmt::format_to(out, "{}", std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
  const bool plain = value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e7);
  char* end = std::to_chars(out, out + print_room, value,
                            plain ? std::chars_format::fixed : std::chars_format::scientific)
                  .ptr;
  char* const mantissa_end = std::find(out, end, 'e');
  int exponent = 0;
  if (!plain) std::from_chars(mantissa_end + (mantissa_end[1] == '+' ? 2 : 1), end, exponent);
  end = std::find(out, mantissa_end, '.') == mantissa_end ? std::copy_n(".0", 2, mantissa_end) : mantissa_end;
  return plain ? end : fmt::format_to(end, "E{}", exponent);
}

/// CAST to STRING in a query. The second argument is a timestamp's fraction digits; -1 is 3, or 6 if needed.
Kernel make_flink_text(const Site& site) {
  if (site.argument_type(0) == Type::boolean()) {
    return row_kernel([](TextWriter& out, Int value) {
      out.append_unpadded(value != 0 ? "TRUE" : "FALSE");
      return out.finish();
    });
  }
  if (site.argument_type(0) == Type::floating()) {
    return row_kernel([](TextWriter& out, double value) {
      return out.finish(print_java_float(out.room(print_room), value));
    });
  }
  const auto format = std::make_shared<TimeFormat>("yyyy-MM-dd HH:mm:ss.SSSSSSSSS", site.zone);
  return row_kernel([format](TextWriter& out, Micros value, Int digits) {
    if (digits < 0) digits = value % millisecond == 0 ? 3 : 6;
    char* const end = format->print(out.room(format->room()), value);
    return out.finish(end - (digits == 0 ? 10 : 9 - digits));
  });
}

}  // namespace

void add_cast_kernels(KernelTable& table) {
  table.insert({{"cast", make_cast}, {"try_cast", make_cast}, {"flink text", make_flink_text}});
}

}  // namespace weir::expr
