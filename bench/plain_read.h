#pragma once

#include <cstddef>

// The yardstick: loads every byte once with the widest vectors, and does next to nothing else.
unsigned plain_read(const void* data, size_t bytes);
