/// The ranks of a job, through Open MPI, which is loaded when the job is first joined.
///
/// Before the ranks exchange anything, each says what it is about to do. One that has failed or is
/// ending says so instead. Unless all say the same, all throw, so none waits for ever.
#pragma once

#include <exception>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "frit/error.h"
#include "runtime/mesh/collectives.h"

namespace frit::runtime::mpi {

struct Job {
  int rank = 0;
  int size = 1;
};
/// A process that no launcher has started is a job of its own, and loads nothing.
Job join();

/// What every rank throws once they are found to differ.
struct OutOfStep : Error {
  using Error::Error;
};

/// Each line completes "rank 2 ...". The error shows the first that differs.
void agree(const std::string& now);
/// Lines for the next `agree`, on work that needs no exchange but that all must have done alike.
void note(const std::string& statement);
/// The Error of the first rank that has one, with its class. All ranks must ask.
std::exception_ptr first_error(const std::exception_ptr& own);
/// Calls `work`, and tells the other ranks' next `agree` of what it throws.
void telling_failure(const std::function<void()>& work);

/// The text of each rank, for which all must have agreed to ask.
std::vector<std::string> all_gather(const std::string& text);

/// In the host's memory. Small all-reduces travel together.
void run(std::span<const Exchange> exchanges);

}  // namespace frit::runtime::mpi
