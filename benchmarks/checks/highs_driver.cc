// Solves the model named on the command line as it stands, and then relaxed with each method. Prints the optima.
#include <cstdio>

#include "Highs.h"

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  for (std::string solver : {"choose", "simplex", "ipm", "pdlp"}) {
    Highs highs;
    highs.setOptionValue("output_flag", false);
    highs.setOptionValue("threads", 1);
    highs.setOptionValue("solver", solver);
    if (highs.readModel(argv[1]) != HighsStatus::kOk || highs.run() == HighsStatus::kError) return 1;
    std::string status = highs.modelStatusToString(highs.getModelStatus());
    std::printf("%s: %s, %.3f\n", solver.c_str(), status.c_str(), highs.getInfo().objective_function_value);
  }
}
