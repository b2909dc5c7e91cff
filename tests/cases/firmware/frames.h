struct frame {
    unsigned char command, length, bytes[62];
};

const char *next_frame(const char *text, struct frame *frame);
void sort(unsigned char *bytes, int length);
int pack(const struct frame *frame, unsigned char *packed);
unsigned checksum(const unsigned char *bytes, int length);
unsigned converted(unsigned reading, char unit);
