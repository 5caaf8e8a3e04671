#pragma once

#include <functional>

#include <starling/app.hpp>

#include "matmul/shares.hpp"

namespace starling::matmul {

/// Streams an operand from rank 0's `reader` into the shares of all ranks. Collective; the other
/// ranks pass no reader.
template <class T>
void scatter(Job& job, const Plan& plan, MatrixReader* reader, const std::string& path,
             Share<T>& share);

/// Streams C to rank 0, which gets it block by block in row-major or column-major order. The blocks
/// depend on the shape alone. Collective.
template <class T>
void gather(Job& job, const Plan& plan, Share<T>& c, bool by_columns,
            const std::function<void(const Grid<T>&)>& take);

}  // namespace starling::matmul
