#pragma once

#include <string>
#include <utility>
#include <vector>

// Each word of a text with how often it occurs, the commonest first.
std::vector<std::pair<std::string, int>> count_words(const std::string& text);
