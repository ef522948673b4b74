#include "actors/caf/post.hpp"

#include <caf/after.hpp>
#include <caf/scoped_actor.hpp>
#include <system_error>
#include <thread>

#include "actors/caf/seam.hpp"

namespace weir::actors {
namespace {

Address address_of(caf::actor actor) {
  return actor ? std::make_shared<const ActorHandle>(ActorHandle{std::move(actor)}) : nullptr;
}

Envelope seal(Message message) { return {std::make_shared<Message>(std::move(message))}; }

class ActorShell final : public caf::event_based_actor, public Actor::Shell {
 public:
  ActorShell(caf::actor_config& config, std::unique_ptr<Actor>* actor)
      : caf::event_based_actor(config), actor_(std::move(*actor)) {
    actor_->attach(*this);
  }

  caf::behavior make_behavior() override {
    return seam::ignoring_strays(
        *this, [this](const Envelope& envelope) { deliver(*envelope.message); },
        [this](std::uint64_t job, std::uint32_t run, std::uint32_t stage, std::uint32_t copy,
               std::string& bytes) {
          Address sender = address_of(caf::actor_cast<caf::actor>(current_sender()));
          Message frame = Frame{job, run, stage, copy, std::move(bytes), std::move(sender)};
          deliver(frame);
        });
  }

  void on_exit() override {
    actor_.reset();
    watched_.clear();
    address_.reset();
  }

  const Address& self() override {
    if (!address_) address_ = address_of(caf::actor_cast<caf::actor>(this));
    return address_;
  }

  void alarm_after(Micros delay) override {
    seam::send_later(*this, std::chrono::microseconds(delay), seal(Alarm{}));
  }

  void watch(const Address& other) override {
    if (std::any_of(watched_.begin(), watched_.end(), [&](const Address& a) { return same_actor(a, other); }))
      return;
    watched_.push_back(other);
    seam::monitor(*this, other->actor, [this](const caf::actor_addr& gone) {
      auto found = std::find_if(watched_.begin(), watched_.end(),
                                [&](const Address& watched) { return watched->actor.address() == gone; });
      if (found == watched_.end()) return;
      Message down = Down{*found};
      watched_.erase(found);
      deliver(down);
    });
  }

  void end() override { ending_ = true; }

 private:
  void deliver(Message& message) {
    if (!actor_) return;
    actor_->receive(message);
    if (!ending_) return;
    actor_.reset();
    quit();
  }

  std::unique_ptr<Actor> actor_;
  Address address_;
  std::vector<Address> watched_;
  bool ending_ = false;
};

// CAF counts an actor as running before it starts the actor's thread, and never ends if that fails.
void require_room_for_a_thread() {
  try {
    std::thread([] {}).join();
  } catch (const std::system_error& error) {
    throw Failure("can't start a thread, which each sink and per-key step needs: " + error.code().message() +
                  "; raise the limits on processes and memory, or let fewer sinks read more inputs");
  }
}

}  // namespace

Address spawn(caf::actor_system& system, std::unique_ptr<Actor> actor, Thread thread) {
  if (thread == Thread::own) require_room_for_a_thread();
  return address_of(thread == Thread::own ? system.spawn<ActorShell, caf::detached>(&actor)
                                          : system.spawn<ActorShell, caf::lazy_init>(&actor));
}

void send(const Address& to, Message message) { seam::send({}, to->actor, seal(std::move(message))); }

void send_frame(const Address& to, Frame frame) {
  seam::send(frame.sender ? frame.sender->actor : caf::actor{}, to->actor, frame.job, frame.run, frame.stage,
             frame.copy, std::move(frame.bytes));
}

bool same_actor(const Address& a, const Address& b) { return a && b && a->actor == b->actor; }

struct Mailbox::Parts {
  explicit Parts(caf::actor_system& system)
      : self(system), address(address_of(caf::actor_cast<caf::actor>(self))) {}
  caf::scoped_actor self;
  Address address;
};

Mailbox::Mailbox(caf::actor_system& system) : parts_(std::make_unique<Parts>(system)) {}
Mailbox::~Mailbox() = default;

const Address& Mailbox::address() const { return parts_->address; }

std::shared_ptr<Message> Mailbox::receive(Micros timeout) {
  std::shared_ptr<Message> message;
  parts_->self->receive([&](const Envelope& envelope) { message = envelope.message; },
                        caf::after(std::chrono::microseconds(timeout)) >> [] {});
  return message;
}

Micros steady_now() {
  auto elapsed = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(elapsed).count();
}

}  // namespace weir::actors
