// The operator of tumble, hop and cumulate steps.
//
// A row updates one cell: its key's, in the slice of the windows that it counts in. A closing window's
// results are its one slice in a tumble, its period's running totals in a cumulate, and a Slider's in a hop.
// They go straight out, unless the step has an option that needs a Ledger.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/operators/windows/slicer.hpp"
#include "runtime/operators/windows/slider.hpp"
#include "runtime/operators/windows/store.hpp"

namespace weir {

class SlicedWindow final : public Operator {
 public:
  explicit SlicedWindow(const StepRef& step);

  void push(const BatchPtr& routed, Micros now) override;
  void advance(Micros watermark, Micros now) override;
  std::optional<Output> pull(std::size_t max_rows) override;
  Micros output_watermark() const override;
  std::optional<Micros> next_timer() const override;
  SavedState save(SaveMode mode) override;
  void restore(std::span<const std::string_view> chain, KeyRange range) override;
  void reconfigure(const StepRef& step) override;
  BatchPtr peek(const Row& key) override;
  bool empty() const override;
  KernelStats stats() const override;

 private:
  /// Keys whose windows may differ from what the ledger says, from one window on.
  struct StaleKeys {
    std::vector<KeyId> keys;
    std::vector<bool> listed;
    WindowId from = end_of_time;

    void add(std::span<const KeyId> more, WindowId first);
    std::vector<KeyId> take(std::size_t count);
  };

  /// The window whose results are being emitted.
  struct Closing {
    WindowId window = 0;
    /// Where its results are, unless a Slider has them.
    Slice* slice = nullptr;
    std::size_t done = 0;
    /// With a ledger: the keys without a cell that may have to be filled.
    std::vector<KeyId> others;
  };

  /// Result rows of one or more windows.
  struct Harvest {
    explicit Harvest(const AggregateStates& states);
    void add_rows(const WindowGrid& grid, WindowId window, std::span<const KeyId> ids);
    Batch result_batch(const KeyTable& table) const;

    std::shared_ptr<Column> starts;
    std::shared_ptr<Column> ends;
    std::vector<KeyId> keys;
    ResultColumns aggregates;
  };

  const WindowStep& spec() const { return *step_->as<WindowStep>(); }
  const WindowGrid& grid() const { return slicer_.grid(); }

  // Taking rows: sliced_window.cpp.
  void count_late(const Batch& routed, const SlicedRows& sliced);
  void add_rows(const Batch& routed, const SlicedRows& sliced, std::span<const WindowRun> runs,
                StaleKeys* stale);
  void set_clock(Micros watermark, Micros now);
  void start_afresh();
  void resume();
  void give_back_memory();

  // Giving results: closing.cpp.
  std::optional<WindowId> next_window() const;
  bool begin_closing();
  void enter_slices(WindowId until);
  void end_closing();
  bool close_some(std::size_t max_rows);
  void harvest(Rows keys, Harvest& results);
  void settle_closing(Rows some_keys);
  void revise(StaleKeys& stale, WindowId from, WindowId until, std::size_t max_rows);
  bool settle(WindowId window, Harvest& results, std::vector<std::uint8_t> has_rows, bool closed);
  void emit(BatchPtr rows);

  StepRef step_;
  RoutedLayout layout_;
  Slicer slicer_;
  ResultBuilder builder_;
  Micros lateness_;
  std::unique_ptr<SliceStore> store_;
  /// In a hop, and in a cumulate whose closed steps can't be folded yet.
  std::optional<Slider> slider_;
  /// The slices whose first window is at most this one have been taken into closed windows.
  WindowId entered_ = start_of_time;
  /// Where the watermark will have brought `progress`, once all that is due has been emitted.
  WindowProgress due_;
  std::optional<Closing> closing_;
  bool restoring_ = false;
  /// The most cells held when a window closed, since memory was last looked at.
  std::size_t peak_cells_ = 0;

  StaleKeys to_correct_;
  StaleKeys to_emit_early_;
  Micros early_at_ = 0;
  Micros now_ = 0;
  Micros output_watermark_ = start_of_time;

  std::vector<BatchPtr> ready_;
  std::size_t ready_rows_ = 0;
  std::vector<BatchPtr> late_;
  KernelStats stats_;

  std::vector<KeyId> key_ids_;
  std::vector<CellId> cell_ids_;
};

}  // namespace weir
