// The definitions of the part `mpi`, for the one file that compiles them.
#pragma once

#include "stepgraph/remote/impl/mpi_job.hpp"
