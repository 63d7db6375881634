#pragma once

#include <span>
#include <string_view>

#include "engine/ir/dim.h"

// What follows from the expression that a symbol spells. Its names are sizes of inputs, so none is negative.
namespace kilter::engine {

// A symbol for a size that depends only on `arguments`, in a way that arithmetic cannot spell, so that it is
// at least known to equal itself. Unknown if one of them is.
Dim function_symbol(std::string_view name, std::span<const Dim> arguments);

// What two symbols broadcast to, where either may turn out to be 1. Order and repeats do not change it.
Dim broadcast_symbol(const Dim& a, const Dim& b);

bool never_negative(const Dim& dim);

// Whether `other` is 0 in every run in which `dim` is.
bool zero_implies_zero(const Dim& dim, const Dim& other);

// a - b, where (x + y) - x is y.
Dim cancelled_difference(const Dim& a, const Dim& b);

// The product of `above` over that of `below`, for the runs in which that is not 0 and divides evenly.
// Unknown unless every symbol below cancels.
Dim cancelled_quotient(std::span<const Dim> above, std::span<const Dim> below);

}  // namespace kilter::engine
