int printf(const char *, ...), atoi(const char *);
unsigned scale(unsigned *, int), calibrate(unsigned *, int), recalibrate(unsigned *, int), churn(unsigned, int);
unsigned (*volatile steps[])(unsigned *, int) = {scale, calibrate, recalibrate};
unsigned (*volatile work)(unsigned, int) = churn;

int main(int count, char **words) {
    unsigned values[40], sum = 0;
    for (int i = 0; i < 40; i++)
        values[i] = i * i * count;
    for (int i = 0; i < 3; i++)
        sum += steps[i](values, 40);
    printf("%u %u\n", sum, work(sum, count > 1 ? atoi(words[1]) : 100));
}
