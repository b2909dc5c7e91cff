#include "counts.h"

#include <algorithm>
#include <cctype>
#include <map>

std::vector<std::pair<std::string, int>> count_words(const std::string& text) {
    std::map<std::string, int> counts;
    std::string word;
    for (unsigned char letter : text + ' ') {
        if (std::isalpha(letter)) {
            word += static_cast<char>(std::tolower(letter));
        } else if (!word.empty()) {
            ++counts[std::exchange(word, "")];
        }
    }
    std::vector<std::pair<std::string, int>> ranked(counts.begin(), counts.end());
    std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
    return ranked;
}
