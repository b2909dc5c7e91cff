/* One loop that takes several times as long at a level for size, beside code that never matters. */
#define TABLE_WORK(name, factor)                                      \
    unsigned name(unsigned *values, int count) {                      \
        for (int i = 0; i < count; i++)                               \
            values[i] = values[i] % factor + values[i] / (factor + 4); \
        return count > 3 ? values[3] % 10 : 0;                        \
    }

TABLE_WORK(scale, 7)
TABLE_WORK(calibrate, 11)
TABLE_WORK(recalibrate, 13)

unsigned churn(unsigned state, int rounds) {
    while (rounds--)
        state = state % 1009 * 40503 + state / 7 + state % 13;
    return state;
}
