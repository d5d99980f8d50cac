// A PAPI component for the counters of AMD GPUs, over libwavetap. docs/c-api.md is its manual.
//
// An event is a counter's name, which several GPUs may have, with a qualifier: SQ_WAVES:device=1.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wavetap.h>

#include "papi.h"
#include "papi_internal.h"
#include "papi_vector.h"

enum {
    MOST_EVENTS_IN_SET = 512,
    // An event's code is the index of its name, followed by this many bits for its device.
    DEVICE_BITS = 8,
    NO_DEVICE = (1 << DEVICE_BITS) - 1,
};

// The value of a ratio that divides by zero.
static const long long UNDEFINED = -1;

struct event_set {
    wavetap_live *live;
    int count;
    // For each of its counters, the event's code and its position in `values`.
    unsigned codes[MOST_EVENTS_IN_SET];
    int positions[MOST_EVENTS_IN_SET];
    long long values[MOST_EVENTS_IN_SET];
};

papi_vector_t _wavetap_vector;

// These change only when PAPI starts and shuts down.
static wavetap_machine *machine;
// By the number in `:device=`. NULL where that GPU is hidden, or has no counters.
static const wavetap_gpu *gpus[NO_DEVICE];
// The counter names of all GPUs, sorted and without duplicates.
static const char **names;
static size_t name_count;

// PAPI prints the cause if PAPI_VERBOSE is set.
static int failure(wavetap_status status) {
    PAPIERROR("wavetap: %s", wavetap_last_error());
    switch (status) {
    case WAVETAP_DOES_NOT_FIT:
    case WAVETAP_WRONG_STATE: return PAPI_ECNFLCT;
    case WAVETAP_NOT_FOUND:
    case WAVETAP_HIDDEN: return PAPI_ENOEVNT;
    default: return strstr(wavetap_last_error(), "CAP_PERFMON") ? PAPI_EPERM : PAPI_ECMP;
    }
}

static int checked(wavetap_status status) { return status == WAVETAP_OK ? PAPI_OK : failure(status); }

static int by_name(const void *a, const void *b) { return strcmp(*(const char *const *)a, *(const char *const *)b); }

static bool describe(unsigned device, const char *name, wavetap_counter_info *info) {
    uint32_t id;
    *info = (wavetap_counter_info){.size = sizeof *info};
    return device < NO_DEVICE && gpus[device] && wavetap_counter_find(gpus[device], name, &id) == WAVETAP_OK &&
           wavetap_counter_describe(gpus[device], id, info) == WAVETAP_OK;
}

// The first device from `device` on that has this counter, or NO_DEVICE.
static unsigned next_device(unsigned device, const char *name) {
    wavetap_counter_info info;
    while (device < NO_DEVICE && !describe(device, name, &info)) device++;
    return device;
}

static int add_names(const wavetap_gpu *gpu, uint32_t count) {
    const char **more = realloc(names, (name_count + count) * sizeof *names);
    if (!more) return PAPI_ENOMEM;
    names = more;
    for (uint32_t id = 0; id < count; id++) {
        wavetap_counter_info info = {.size = sizeof info};
        if (wavetap_counter_describe(gpu, id, &info) == WAVETAP_OK) names[name_count++] = info.name;
    }
    return PAPI_OK;
}

static int disable(int error, const char *reason) {
    snprintf(_wavetap_vector.cmp_info.disabled_reason, PAPI_MAX_STR_LEN, "%s", reason);
    return _wavetap_vector.cmp_info.disabled = error;
}

static int init_component(int index) {
    _wavetap_vector.cmp_info.CmpIdx = index;
    _wavetap_vector.cmp_info.initialized = 1;
    const char *like = getenv("PAPI_WAVETAP_DEVICES");
    bool is_like_rocm = like && strcmp(like, "rocm") == 0;
    if (like && *like && !is_like_rocm && strcmp(like, "rocp_sdk") != 0)
        return disable(PAPI_EINVAL, "PAPI_WAVETAP_DEVICES must be rocp_sdk or rocm");
    if (wavetap_machine_open(NULL, &machine) != WAVETAP_OK) return disable(PAPI_ECMP, wavetap_last_error());

    const wavetap_gpu *gpu;
    for (size_t each = 0; wavetap_machine_gpu(machine, each, &gpu) == WAVETAP_OK; each++) {
        uint32_t device, count;
        bool is_usable = wavetap_gpu_number(gpu, WAVETAP_HSA_GPU, &device) == WAVETAP_OK &&
                         (is_like_rocm || wavetap_gpu_number(gpu, WAVETAP_LOGICAL_GPU, &device) == WAVETAP_OK) &&
                         device < NO_DEVICE && wavetap_counter_count(gpu, &count) == WAVETAP_OK && count > 0;
        if (!is_usable) continue;
        gpus[device] = gpu;
        if (add_names(gpu, count) != PAPI_OK) return disable(PAPI_ENOMEM, "There is no memory for the list of counters");
    }
    if (name_count == 0)
        return disable(PAPI_ENOSUPP, "No AMD GPU with counters is visible. `wavetap devices --explain` says why");

    qsort(names, name_count, sizeof *names, by_name);
    size_t distinct = 1;
    for (size_t each = 1; each < name_count; each++)
        if (strcmp(names[each], names[distinct - 1]) != 0) names[distinct++] = names[each];
    _wavetap_vector.cmp_info.num_native_events = name_count = distinct;
    return _wavetap_vector.cmp_info.disabled = PAPI_OK;
}

static int shutdown_component(void) {
    free(names);
    wavetap_machine_close(machine);
    memset(gpus, 0, sizeof gpus);
    names = NULL, name_count = 0, machine = NULL;
    return PAPI_OK;
}

// NULL if the code is not a valid event.
static const char *name_of(unsigned code) { return code >> DEVICE_BITS < name_count ? names[code >> DEVICE_BITS] : NULL; }

static int enum_events(unsigned *code, int modifier) {
    unsigned index = *code >> DEVICE_BITS, device = *code & NO_DEVICE;
    switch (modifier) {
    case PAPI_ENUM_FIRST: index = 0, device = NO_DEVICE; break;
    case PAPI_ENUM_EVENTS: index++, device = NO_DEVICE; break;
    case PAPI_NTV_ENUM_UMASKS:
        if (!name_of(*code)) return PAPI_ENOEVNT;
        device = next_device(device == NO_DEVICE ? 0 : device + 1, name_of(*code));
        if (device == NO_DEVICE) return PAPI_ENOEVNT;
        break;
    default: return PAPI_EINVAL;
    }
    *code = index << DEVICE_BITS | device;
    return index < name_count ? PAPI_OK : PAPI_ENOEVNT;
}

static int name_to_code(const char *text, unsigned *code) {
    char name[PAPI_HUGE_STR_LEN];
    size_t length = strcspn(text, ":");
    snprintf(name, sizeof name, "%.*s", (int)length, text);
    const char *key = name, **found = name_count ? bsearch(&key, names, name_count, sizeof *names, by_name) : NULL;
    if (!found) return PAPI_ENOEVNT;

    unsigned device = NO_DEVICE;
    if (text[length]) {
        int used = 0;
        wavetap_counter_info info;
        if (sscanf(text + length, ":device=%3u%n", &device, &used) != 1 || text[length + used] || !describe(device, name, &info))
            return PAPI_ENOEVNT;
    }
    *code = (unsigned)(found - names) << DEVICE_BITS | device;
    return PAPI_OK;
}

static int code_to_name(unsigned code, char *text, int room) {
    if (!name_of(code)) return PAPI_ENOEVNT;
    int length = (code & NO_DEVICE) == NO_DEVICE ? snprintf(text, room, "%s", name_of(code))
                                                 : snprintf(text, room, "%s:device=%u", name_of(code), code & NO_DEVICE);
    return length < room ? PAPI_OK : PAPI_EBUF;
}

static int code_to_info(unsigned code, PAPI_event_info_t *event) {
    const char *name = name_of(code);
    unsigned device = code & NO_DEVICE;
    wavetap_counter_info counter;
    if (!name || !describe(device == NO_DEVICE ? next_device(0, name) : device, name, &counter)) return PAPI_ENOEVNT;
    const char *description = counter.description ? counter.description : "";
    snprintf(event->units, sizeof event->units, "%s", counter.unit ? counter.unit : "");
    snprintf(event->short_descr, sizeof event->short_descr, "%s", description);
    wavetap_gpu_info gpu = {.size = sizeof gpu};
    if (device != NO_DEVICE && wavetap_gpu_describe(gpus[device], &gpu) == WAVETAP_OK) {
        // papi_native_avail shows what follows "masks:" beside the qualifier.
        snprintf(event->long_descr, sizeof event->long_descr, "%s, masks:%s %s, %s", description, gpu.arch,
                 gpu.selector, gpu.pci ? gpu.pci : "at an unknown address");
    } else {
        snprintf(event->long_descr, sizeof event->long_descr, "%s", description);
    }
    return code_to_name(code, event->symbol, sizeof event->symbol);
}

static int code_to_descr(unsigned code, char *text, int room) {
    PAPI_event_info_t event = {0};
    int status = code_to_info(code, &event);
    snprintf(text, room, "%s", event.long_descr);
    return status;
}

// Without a qualifier, the counter must be on one GPU only. A guess could count an idle GPU.
static int choose_gpu(unsigned code, wavetap_live_counter *counter) {
    unsigned device = code & NO_DEVICE;
    counter->name = name_of(code);
    if (!counter->name) return PAPI_ENOEVNT;
    if (device == NO_DEVICE) {
        device = next_device(0, counter->name);
        if (next_device(device + 1, counter->name) < NO_DEVICE) {
            PAPIERROR("wavetap: several GPUs have %s; add :device=N", counter->name);
            return PAPI_EINVAL;
        }
    }
    counter->gpu = gpus[device];
    return PAPI_OK;
}

static int cleanup_eventset(hwd_control_state_t *state) {
    struct event_set *set = (struct event_set *)state;
    wavetap_live_close(set->live);
    set->live = NULL, set->count = 0;
    return PAPI_OK;
}

// An event keeps its position, since PAPI does not look the positions up again after a removal.
static void place_events(struct event_set *set, NativeInfo_t *events, int count) {
    bool is_taken[MOST_EVENTS_IN_SET] = {false};
    for (int each = 0; each < count; each++) {
        events[each].ni_position = -1;
        for (int old = 0; old < set->count; old++)
            if (set->codes[old] == (unsigned)events[each].ni_event)
                is_taken[events[each].ni_position = set->positions[old]] = true;
    }
    for (int each = 0, next = 0; each < count; each++) {
        while (events[each].ni_position < 0 && is_taken[next]) next++;
        if (events[each].ni_position < 0) events[each].ni_position = next++;
        set->codes[each] = events[each].ni_event, set->positions[each] = events[each].ni_position;
    }
}

static int update_control_state(hwd_control_state_t *state, NativeInfo_t *events, int count, hwd_context_t *context) {
    (void)context;
    if (count > MOST_EVENTS_IN_SET) return PAPI_ECOUNT;
    wavetap_live_counter counters[MOST_EVENTS_IN_SET];
    for (int each = 0; each < count; each++) {
        int status = choose_gpu(events[each].ni_event, &counters[each]);
        if (status != PAPI_OK) return status;
    }
    wavetap_live *live = NULL;
    wavetap_status status = count > 0 ? wavetap_live_open(machine, counters, count, &live, NULL) : WAVETAP_OK;
    if (status != WAVETAP_OK) return failure(status);
    struct event_set *set = (struct event_set *)state;
    place_events(set, events, count);
    cleanup_eventset(state);
    set->live = live, set->count = count;
    return PAPI_OK;
}

// PAPI has one status for all values, so one that is missing fails the read.
static int read_values(hwd_context_t *context, hwd_control_state_t *state, long long **values, int flags) {
    (void)context, (void)flags;
    struct event_set *set = (struct event_set *)state;
    wavetap_value read[MOST_EVENTS_IN_SET];
    wavetap_status status = wavetap_live_read(set->live, read, set->count);
    for (int each = 0; each < set->count && status == WAVETAP_OK; each++) {
        bool is_undefined = read[each].status == WAVETAP_UNDEFINED;
        if (!is_undefined) status = read[each].status;
        set->values[set->positions[each]] = read[each].status == WAVETAP_OK ? llround(read[each].value) : UNDEFINED;
    }
    *values = set->values;
    return checked(status);
}

static int start(hwd_context_t *context, hwd_control_state_t *state) {
    wavetap_live *live = ((struct event_set *)state)->live;
    int status = checked(wavetap_live_start(live));
    if (status != PAPI_OK) return status;
    // The set has started if any of its GPUs has. A read tells whether all have.
    long long *values;
    status = read_values(context, state, &values, 0);
    if (status != PAPI_OK) wavetap_live_stop(live);
    return status;
}

static int stop(hwd_context_t *context, hwd_control_state_t *state) {
    (void)context;
    return checked(wavetap_live_stop(((struct event_set *)state)->live));
}

static int reset(hwd_context_t *context, hwd_control_state_t *state) {
    (void)context;
    return checked(wavetap_live_reset(((struct event_set *)state)->live));
}

// A GPU counts everything that runs on it, so threads, domains and options need no handling.
static int accept_thread(hwd_context_t *context) { return (void)context, PAPI_OK; }
static int accept_state(hwd_control_state_t *state) { return (void)state, PAPI_OK; }
static int accept_domain(hwd_control_state_t *state, int domain) { return (void)state, (void)domain, PAPI_OK; }
static int accept_option(hwd_context_t *context, int code, _papi_int_option_t *option) {
    return (void)context, (void)code, (void)option, PAPI_OK;
}

papi_vector_t _wavetap_vector = {
    .cmp_info =
        {
            .name = "wavetap",
            .short_name = "wavetap",
            .version = "1.0",
            .description = "Counters of AMD GPUs, through libwavetap",
            .num_cntrs = MOST_EVENTS_IN_SET,
            .num_mpx_cntrs = MOST_EVENTS_IN_SET,
            .default_domain = PAPI_DOM_USER,
            .available_domains = PAPI_DOM_USER | PAPI_DOM_KERNEL,
            .default_granularity = PAPI_GRN_THR,
            .available_granularities = PAPI_GRN_THR,
        },
    .size = {.context = 1, .control_state = sizeof(struct event_set), .reg_value = 1, .reg_alloc = 1},
    .init_component = init_component,
    .shutdown_component = shutdown_component,
    .init_thread = accept_thread,
    .shutdown_thread = accept_thread,
    .init_control_state = accept_state,
    .update_control_state = update_control_state,
    .cleanup_eventset = cleanup_eventset,
    .set_domain = accept_domain,
    .ctl = accept_option,
    .start = start,
    .read = read_values,
    .reset = reset,
    .stop = stop,
    .ntv_enum_events = enum_events,
    .ntv_name_to_code = name_to_code,
    .ntv_code_to_name = code_to_name,
    .ntv_code_to_descr = code_to_descr,
    .ntv_code_to_info = code_to_info,
};
