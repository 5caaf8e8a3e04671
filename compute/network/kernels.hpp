#pragma once

#include <starling/operations/network.hpp>
