#pragma once

#include "kilter/value.h"

// Arithmetic for shape rules. Numbers give a number, and throw on overflow or division by zero.
// Symbols give a symbol that spells the expression, so that equal expressions compare equal.
namespace kilter {

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
Dim floor_div(const Dim& a, const Dim& b);

// Whether they are equal in every run. Two unknown dims compare equal, but are not the same.
inline bool same(const Dim& a, const Dim& b) { return a == b && (a.known() || !a.symbol.empty()); }

}  // namespace kilter
