#pragma once

#include <starling/operations/filter.hpp>
