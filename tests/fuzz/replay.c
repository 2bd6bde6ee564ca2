#include "recon/files.h"
#include "tests/fuzz/support.h"

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        SCRATCH(scratch);
        Error error;
        size_t size;
        const uint8_t *bytes = file_read(&scratch, argv[i], 1 << 30, &size, &error);
        if (!bytes)
            return 1;
        LLVMFuzzerTestOneInput(bytes, size);
    }
    return 0;
}
