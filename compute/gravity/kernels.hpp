#pragma once

#include <starling/operations/gravity.hpp>
