// A small C++ image with a virtual call, a vector, a static object and snprintf.
#include <cstdio>
#include <vector>

#include "board.h"

struct Sensor {
    virtual int read(int time) = 0;
    virtual ~Sensor() {}
};

struct Ramp : Sensor {
    int step;
    explicit Ramp(int step) : step(step) {}
    ~Ramp() override { board_print("off\n"); }
    int read(int time) override { return time * step; }
};

Ramp ramp(3);
Sensor *volatile sensor = &ramp;
void *__dso_handle;

int main() {
    std::vector<int> readings;
    for (int time = 0; time < 20; time++)
        readings.push_back(sensor->read(time));
    char text[40];
    std::snprintf(text, sizeof text, "%d of %s\n", readings.back(), "ramp");
    board_print(text);
}
