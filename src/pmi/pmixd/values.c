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

void list_add(void *list, const char *key, const void *value, pmix_data_type_t type) {
    must(PMIx_Info_list_add(list, key, (void *)value, type) == PMIX_SUCCESS ? list : NULL);
}

void list_add_number(void *list, const char *key, int number, pmix_data_type_t type) {
    uint16_t narrow = (uint16_t)number;
    uint32_t wide = (uint32_t)number;
    list_add(list, key, type == PMIX_UINT16 ? (void *)&narrow : (void *)&wide, type);
}

void list_add_procs(void *list, const char *key, const pmix_proc_t *procs, size_t count) {
    pmix_data_array_t array = {.type = PMIX_PROC, .size = count, .array = (void *)procs};
    list_add(list, key, &array, PMIX_DATA_ARRAY);
}

pmix_data_array_t *list_to_array(void *list) {
    pmix_data_array_t *array = must(calloc(1, sizeof *array));
    PMIx_Info_list_convert(list, array);
    PMIx_Info_list_release(list);
    return array;
}

void array_free(void *array) {
    pmix_info_t *infos = ((pmix_data_array_t *)array)->array;
    if (infos) PMIX_INFO_FREE(infos, ((pmix_data_array_t *)array)->size);
    free(array);
}

void list_add_list(void *list, const char *key, void *inner) {
    pmix_data_array_t *array = list_to_array(inner);
    list_add(list, key, array, PMIX_DATA_ARRAY);
    array_free(array);
}

void list_hand_over(pmix_status_t status, pmix_info_cbfunc_t done, void *arg, void *list) {
    pmix_data_array_t *array = list_to_array(list);
    done(status, array->array, array->size, arg, array_free, array);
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
