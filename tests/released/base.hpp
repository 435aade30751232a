#pragma once

#include <type_traits>

struct NoBase {};

// A using-declaration can name a class's member in a class derived from it, and an enumerator in
// any class.
template <class Type>
using Base = std::conditional_t<std::is_class_v<Type>, Type, NoBase>;
