static jmp_buf fw_on_error;

static void *fw_user_data(void) { static uint64_t unused[64]; return unused; }

static void *fw_discarded(void) { static uint64_t room[512]; return room; }

static size_t fw_times(size_t a, size_t b) { return b && a > SIZE_MAX / b ? SIZE_MAX : a * b; }

static size_t fw_plus(size_t a, size_t b) { return a > SIZE_MAX - b ? SIZE_MAX : a + b; }

static size_t fw_minus(size_t a, size_t b) { return a < b || a > SIZE_MAX / 2 ? SIZE_MAX : a - b; }

static size_t fw_over(size_t a, size_t b) { return a > SIZE_MAX / 2 ? SIZE_MAX : a / b; }

static std::vector<std::shared_ptr<void>> fw_owned;

template <typename T> static T *fw_own(T *object) { return fw_owned.emplace_back(object), object; }

typedef struct { const char *data; size_t size; } fw_bytes;

static struct { fw_bytes content; size_t position; } fw_file;

static void fw_open_file(const void *content, size_t size) {
    fw_file.content.data = (const char *)content;
    fw_file.content.size = size;
    fw_file.position = 0;
}

static size_t fw_unread(void) {
    return fw_file.position < fw_file.content.size ? fw_file.content.size - fw_file.position : 0;
}

static size_t fw_read(void *buffer, size_t size) {
    if (size > fw_unread()) size = fw_unread();
    if (size) memcpy(buffer, fw_file.content.data + fw_file.position, size);
    fw_file.position += size;
    return size;
}

static fw_bytes fw_chunk(void) {
    fw_bytes rest = {fw_unread() ? fw_file.content.data + fw_file.position : NULL, fw_unread()};
    fw_file.position += rest.size;
    return rest;
}

static size_t fw_write(const void *buffer, size_t size) {
    static char room[1 << 20];
    size_t end = fw_file.content.size, at = fw_file.position;
    if (!size || end > sizeof room || at > sizeof room || size > sizeof room - at) return 0;
    if (end && fw_file.content.data != room) memcpy(room, fw_file.content.data, end);
    if (at > end) memset(room + end, 0, at - end);
    memcpy(room + at, buffer, size);
    fw_file.content.data = room;
    if ((fw_file.position += size) > end) fw_file.content.size = fw_file.position;
    return size;
}

static int64_t fw_seek(int64_t offset, int whence) {
    int64_t from = (int64_t)(whence == SEEK_CUR ? fw_file.position : whence == SEEK_END ? fw_file.content.size : 0);
    if (whence < SEEK_SET || whence > SEEK_END || offset < -from || offset > INT64_MAX - from) return -1;
    return (int64_t)(fw_file.position = (size_t)(from + offset));
}

static int64_t fw_skip(int64_t count) {
    if (count > (int64_t)fw_unread()) count = (int64_t)fw_unread();
    return fw_seek(count, SEEK_CUR) < 0 ? -1 : count;
}

static int fw_is_blank(const void *data, size_t size) {
    while (size && !((const char *)data)[size - 1]) size--;
    return !size;
}

static char *fw_temporary_file(const void *content, size_t size) {
    extern int mkstemp(char *);
    const char *folder = getenv("TMPDIR");
    char *path = (char *)malloc(4096);
    snprintf(path, 4096, "%s/fuzz-XXXXXX", folder && *folder ? folder : "/tmp");
    int fd = mkstemp(path);
    if (fd < 0 || write(fd, content, size) < 0) abort();
    close(fd);
    return path;
}
