// What --admin serves. It only reads, and never waits for an actor.
#pragma once

#include <memory>
#include <mutex>

#include "cli/admin/access.hpp"
#include "cli/admin/result_charts.hpp"
#include "cli/monitor/monitor.hpp"

namespace weir {

class HttpServer;

class AdminSite {
 public:
  /// Binds now, so that a taken port stops a run before its job starts. Throws Failure.
  explicit AdminSite(AdminAccess access);
  ~AdminSite();

  /// Until this is called, the job counts as starting.
  void show(std::shared_ptr<const Monitor> monitor);
  /// Stops serving. The charts may still be fed.
  void close();

  ResultCharts& charts() { return charts_; }
  std::string url() const;

 private:
  HttpResponse answer(std::string_view path);

  AdminAccess access_;
  ResultCharts charts_;
  std::mutex mutex_;
  std::shared_ptr<const Monitor> monitor_;
  std::unique_ptr<HttpServer> server_;
};

}  // namespace weir
