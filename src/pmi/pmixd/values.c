/* Reads and builds libpmix's values, by calls that all its releases have. */
#include <limits.h>
#include <stdlib.h>

#include "pmi/pmixd/pmixd.h"

const pmix_value_t *info_find(const pmix_info_t *infos, size_t count, const char *key) {
    for (size_t i = 0; i < count; i++)
        if (strncmp(infos[i].key, key, sizeof infos[i].key) == 0) return &infos[i].value;
    return NULL;
}

int info_number(const pmix_info_t *infos, size_t count, const char *key) {
    const pmix_value_t *value = info_find(infos, count, key);
    switch (value ? value->type : PMIX_UNDEF) {
    case PMIX_BOOL: return value->data.flag;
    case PMIX_UINT8:
    case PMIX_DATA_RANGE:
    case PMIX_PERSIST: return value->data.uint8;
    case PMIX_INT:
    case PMIX_INT32:
    case PMIX_STATUS: return value->data.integer;
    case PMIX_UINT:
    case PMIX_UINT32: return (int)MIN(value->data.uint32, INT_MAX);
    case PMIX_SIZE: return (int)MIN(value->data.size, INT_MAX);
    default: return 0;
    }
}

const char *info_text(const pmix_info_t *infos, size_t count, const char *key) {
    const pmix_value_t *value = info_find(infos, count, key);
    return value && value->type == PMIX_STRING ? value->data.string : NULL;
}

struct list *list_new(void) {
    return must(calloc(1, sizeof(struct list)));
}

void list_free(void *list) {
    struct list *own = list;
    for (size_t i = 0; i < own->count; i++) PMIX_INFO_DESTRUCT(&own->items[i]);
    free(own->items);
    free(own);
}

pmix_info_t *list_append(struct list *list) {
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 16;
        list->items = must(reallocarray(list->items, list->capacity, sizeof *list->items));
    }
    return memset(&list->items[list->count++], 0, sizeof *list->items);
}

void list_add(struct list *list, const char *key, const void *value, pmix_data_type_t type) {
    pmix_info_t *item = list_append(list);
    PMIX_INFO_LOAD(item, key, value, type);
}

void list_add_number(struct list *list, const char *key, int number, pmix_data_type_t type) {
    uint16_t narrow = (uint16_t)number;
    uint32_t wide = (uint32_t)number;
    list_add(list, key, type == PMIX_UINT16 ? (void *)&narrow : (void *)&wide, type);
}

void list_add_procs(struct list *list, const char *key, const pmix_proc_t *procs, size_t count) {
    pmix_data_array_t array = {.type = PMIX_PROC, .size = count, .array = (void *)procs};
    list_add(list, key, &array, PMIX_DATA_ARRAY);
}

void list_add_list(struct list *list, const char *key, struct list *inner) {
    pmix_data_array_t array = {.type = PMIX_INFO, .size = inner->count, .array = inner->items};
    list_add(list, key, &array, PMIX_DATA_ARRAY);
    list_free(inner);
}

void list_hand_over(pmix_status_t status, pmix_info_cbfunc_t done, void *arg, struct list *list) {
    done(status, list->items, list->count, arg, list_free, list);
}

bool value_pack(const void *value, pmix_data_type_t type, pmix_byte_object_t *bytes) {
    pmix_data_buffer_t buffer = {0};
    bool is_packed = PMIx_Data_pack(NULL, &buffer, (void *)value, 1, type) == PMIX_SUCCESS;
    *bytes = (pmix_byte_object_t){buffer.base_ptr, buffer.bytes_used};
    return is_packed;
}

bool value_unpack(const void *bytes, size_t size, void *value, pmix_data_type_t type) {
    char *start = (char *)bytes;
    pmix_data_buffer_t buffer = {.base_ptr = start,
                                 .pack_ptr = start + size,
                                 .unpack_ptr = start,
                                 .bytes_allocated = size,
                                 .bytes_used = size};
    return PMIx_Data_unpack(NULL, &buffer, value, &(int32_t){1}, type) == PMIX_SUCCESS;
}
