/* ---- Recorded programs. A call names its objects by slot, and says which results it expects. ---- */

typedef struct {
    void *pointer, *context;
    fw_release release; /* NULL unless the program owns it */
    unsigned turn;      /* to be released, if the program stops early */
    unsigned number;    /* among the objects made, from 1; 0 if the slot is empty */
} fw_slot;

static struct {
    fw_slot slots[4096];
    unsigned used, made;
    int strayed; /* a result was not the recorded one */
} fw_script;

static inline uint64_t fw_mix(uint64_t hash, uint64_t word) {
    return (hash ^ word) * 0x100000001b3u;
}

/* Whether the input is one of these programs, leaving aside the arguments that each call lists as data. */
static inline int fw_is_one_of(const uint64_t *outlines, size_t count) {
    uint64_t hash = 0xcbf29ce484222325u;
    uint32_t list_key = fw_key("what varies");
    fw_bytes calls = fw_input.calls, call, arg;
    while (fw_take(&calls, 4, &call)) {
        fw_bytes list = fw_find(call, 2, list_key);
        hash = fw_mix(hash, call.key);
        while (fw_take(&call, 2, &arg)) {
            size_t at = 0;
            while (at + 2 <= list.size && fw_little_endian((char *)list.data + at, 2) != arg.key) at += 2;
            if (at + 2 <= list.size && arg.key != list_key) continue;
            hash = fw_mix(fw_mix(hash, arg.key), arg.size);
            for (at = 0; at < arg.size; at++) hash = fw_mix(hash, ((uint8_t *)arg.data)[at]);
        }
    }
    while (count && outlines[count - 1] != hash) count--;
    return count != 0;
}

static inline void fw_begin_script(const uint8_t *data, size_t size) {
    fw_begin(fw_view(NULL, 0), fw_view(data, size));
    memset(fw_script.slots, 0, fw_script.used * sizeof *fw_script.slots);
    fw_script.used = fw_script.made = 0;
    fw_script.strayed = 0;
}

/* Moves to the next call, unless the last did not go as it was recorded. */
static inline int fw_next_step(void) {
    if (fw_input.count++ && fw_input.outcome != fw_raw(fw_key("expected outcome"), 1)) return 0;
    if (fw_script.strayed || !fw_take(&fw_input.calls, 4, &fw_input.args)) return 0;
    fw_input.outcome = 0;
    fw_input.call = fw_input.args.key;
    FW_NOTE(FW_NOTE_CALL, fw_input.call, 0, NULL, 0);
    return 1;
}

/* The slot that an argument names, or NULL if it is empty. */
static inline fw_slot *fw_held(const char *name) {
    fw_slot *slot = &fw_script.slots[fw_raw(fw_key(name), 0) & 4095];
    FW_NOTE(FW_NOTE_PICK, fw_key(name), slot->number, slot->pointer, 0);
    return slot->number ? slot : NULL;
}

/* Keeps what a call made. If the recorded call gave back an object that the program had, this one must too. */
static inline fw_slot *fw_hold(const char *name, const char *place, const char *twin, const void *pointer) {
    int64_t where = fw_raw(fw_key(place), 0), same = fw_raw(fw_key(twin), -1);
    fw_slot *slot = &fw_script.slots[where & 4095];
    if (same >= 0 && fw_script.slots[same & 4095].pointer != pointer) fw_script.strayed = 1;
    if ((where & 4095) >= fw_script.used) fw_script.used = (unsigned)(where & 4095) + 1;
    slot->pointer = (void *)pointer;
    slot->turn = (unsigned)(where >> 16);
    slot->number = ++fw_script.made;
    (void)name;
    FW_NOTE(FW_NOTE_MADE, fw_key(name), slot->number, pointer, 0);
    return slot;
}

static inline void fw_expect(const char *name, int64_t value) {
    uint32_t key = fw_key(name);
    if (fw_raw(key, value) != fw_noted(key, value)) fw_script.strayed = 1;
}

/* Releases what the program still owns, in the order in which the recorded one did, and otherwise newest first. */
static inline void fw_release_slots(void) {
    FW_NOTE(FW_NOTE_CLEANUP, 0, 0, NULL, 0);
    for (;;) {
        fw_slot *next = NULL;
        for (fw_slot *slot = fw_script.slots; slot < fw_script.slots + fw_script.used; slot++) {
            if (slot->release && (!next || slot->turn <= next->turn)) next = slot;
        }
        if (!next) break;
        fw_release release = next->release;
        next->release = NULL;
        FW_NOTE(FW_NOTE_RELEASE, 0, next->number, next->pointer, 0);
        release(next->pointer, next->context);
    }
    memset(fw_script.slots, 0, fw_script.used * sizeof *fw_script.slots);
}
