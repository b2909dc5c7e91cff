/* A data logger. It samples a sensor, packs the records into LZ4 frames at several levels, and reads them back. */
#include <string.h>

#include "board.h"
#include "lz4frame.h"
#include "xxhash.h"

enum { RECORDS = 1500, RECORDS_A_WRITE = 100, BYTES_A_READ = 700 };

struct record {
    unsigned time;
    short temperature, pressure;
};

static struct record samples[RECORDS], read_back[RECORDS];
static char storage[80 * 1024];

static void sample(void) {
    unsigned noise = 1;
    for (int i = 0; i < RECORDS; i++) {
        noise = noise * 1103515245 + 12345;
        samples[i] = (struct record){i / 16, 200 + i / 90 + (noise >> 30), 1013 - i / 200};
    }
}

static size_t checked(size_t result) {
    if (LZ4F_isError(result)) {
        board_print(LZ4F_getErrorName(result));
        board_exit(1);
    }
    return result;
}

static size_t store(const LZ4F_preferences_t *preferences) {
    LZ4F_cctx *context;
    checked(LZ4F_createCompressionContext(&context, LZ4F_VERSION));
    size_t used = checked(LZ4F_compressBegin(context, storage, sizeof storage, preferences));
    for (int i = 0; i < RECORDS; i += RECORDS_A_WRITE)
        used += checked(LZ4F_compressUpdate(context, storage + used, sizeof storage - used, samples + i,
                                            RECORDS_A_WRITE * sizeof *samples, NULL));
    used += checked(LZ4F_compressEnd(context, storage + used, sizeof storage - used, NULL));
    LZ4F_freeCompressionContext(context);
    return used;
}

static void load(size_t stored) {
    LZ4F_dctx *context;
    checked(LZ4F_createDecompressionContext(&context, LZ4F_VERSION));
    memset(read_back, 0, sizeof read_back);
    for (size_t taken = 0, given = 0; taken < stored;) {
        size_t in = stored - taken < BYTES_A_READ ? stored - taken : BYTES_A_READ, out = sizeof read_back - given;
        checked(LZ4F_decompress(context, (char *)read_back + given, &out, storage + taken, &in, NULL));
        taken += in;
        given += out;
    }
    LZ4F_freeDecompressionContext(context);
}

int main(void) {
    static const signed char levels[] = {-4, 1, 3, 9, 10, 12};
    sample();
    for (unsigned i = 0; i < 2 * sizeof levels; i++) {
        LZ4F_preferences_t preferences = {.compressionLevel = levels[i / 2], .autoFlush = i % 3 != 0};
        preferences.frameInfo.blockMode = i % 2 ? LZ4F_blockIndependent : LZ4F_blockLinked;
        preferences.frameInfo.contentChecksumFlag = LZ4F_contentChecksumEnabled;
        size_t stored = store(&preferences);
        load(stored);
        if (memcmp(samples, read_back, sizeof samples))
            return 2;
        board_print_number(XXH32(storage, stored, 0));
        board_print("\n");
    }
    return 0;
}
