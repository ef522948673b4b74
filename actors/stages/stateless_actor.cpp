// Selects, routers, mergers and encoders. Each answers every parcel with exactly one.
#include "actors/stages/stage_actor.hpp"

namespace weir::actors {
namespace {

class StatelessActor final : public StageActor {
 public:
  explicit StatelessActor(Seat seat) : StageActor(std::move(seat)) {
    if (stage().role == Role::select || stage().role == Role::router) {
      transform_ = make_transform(step_ref());
      meter().set(transform_->stats());
    }
    // A sink that is not open yet encodes for itself.
    if (stage().role == Role::encoder && holding().sink) encoder_ = holding().sink->make_encoder();
  }

 private:
  void work() override {
    while (outbox().has_credit()) {
      std::optional<Parcel> parcel = inbox().next();
      if (!parcel) return;
      if (parcel->barrier) {
        outbox().send(parcel->barrier);
      } else {
        outbox().send(process(*parcel), {});
      }
    }
  }

  Outbox::Load process(const Parcel& parcel) {
    Outbox::Load load{parcel.batch, parcel.progress};
    bool selects = stage().role == Role::select;
    if (selects) meter().set_watermark(parcel.progress.watermark);
    if (rows_in(parcel.batch) == 0) return load;
    if (encoder_) load.encoded = encoder_->encode(*parcel.batch);
    if (transform_) {
      load.batch = transform_->apply(parcel.batch, run().now());
      meter().count(parcel.batch->rows(), selects ? rows_in(load.batch) : 0);
      meter().set(transform_->stats());
    }
    return load;
  }

  std::unique_ptr<Transform> transform_;
  std::unique_ptr<Encoder> encoder_;
};

}  // namespace

std::unique_ptr<Actor> make_stateless_actor(Seat seat) {
  return std::make_unique<StatelessActor>(std::move(seat));
}

}  // namespace weir::actors
