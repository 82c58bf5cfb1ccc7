#pragma once

#include <vector>

// The same items on every system and every run: readings that are written out as text and parsed back.
std::vector<int> LoadDataset(int count);
