#pragma once

#include <starling/operations/matrix.hpp>
