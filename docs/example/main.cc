#include <iostream>

#include "counts.h"

int main(int argc, char** argv) {
    for (const auto& [word, count] : count_words(argc > 1 ? argv[1] : "")) {
        std::cout << count << ' ' << word << '\n';
    }
}
