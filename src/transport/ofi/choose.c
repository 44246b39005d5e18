/* Opens the provider that was named or agreed on, or finds those that this member can offer. */
#include <stdio.h>

#include "base/text.h"
#include "transport/ofi/ofi.h"

/* Tries the domains in turn, and adds to `reasons` why each failed. Returns the last status. */
static int open_any(struct ofi *ofi, const struct domains *domains, struct text *reasons) {
    int status = CONVENE_EUNSUPPORTED;
    for (size_t i = 0; i < domains->count && status != CONVENE_OK; i++) {
        convene_error error;
        status = endpoint_open(ofi, domains->entries[i], &error);
        if (status != CONVENE_OK)
            text_add(reasons, "%s%s", reasons->length ? "; " : "", error.text);
    }
    return status;
}

static void warn_of_skipped(const struct ofi *ofi, const struct text *reasons) {
    char line[sizeof ofi->failure.text + 32];
    snprintf(line, sizeof line, "going on without: %s", reasons->data);
    if (reasons->length) ofi->host->log(ofi->host, CONVENE_LOG_WARNING, line);
}

/* Opens each provider as a test before it offers it, up to the first that needs no device. If that
 * one opens, the later ones will too. */
int choose_offers(struct ofi *ofi, convene_error *error) {
    char why[sizeof error->text], all[OFFERS_SIZE];
    struct text offers = text_in(ofi->offers, sizeof ofi->offers),
                listed = text_in(all, sizeof all), reasons = text_in(why, sizeof why);
    bool needs_trial = true;
    int failure = CONVENE_OK;
    const char *name;
    for (size_t i = 0; (name = provider_unasked(i)); i++) {
        struct domains domains;
        int status = domains_find(&domains, ofi->host, name, true, error);
        if (status != CONVENE_OK) return status;
        if (domains.count && needs_trial) {
            status = open_any(ofi, &domains, &reasons);
            if (status != CONVENE_OK) failure = status;
            if (status == CONVENE_OK) needs_trial = ofi->traits & PROVIDER_DEVICE;
            endpoint_close(ofi);
        }
        if (domains.count) text_add(&listed, "%s%s", listed.length ? "," : "", name);
        if (domains.count && status == CONVENE_OK)
            text_add(&offers, "%s%s", offers.length ? "," : "", name);
        fi_freeinfo(domains.list);
    }
    if (offers.length) {
        warn_of_skipped(ofi, &reasons);
        return CONVENE_OK;
    }
    if (failure) {
        text_add(&offers, "%s", all);
        error_set(&ofi->unopened, failure, "no libfabric provider opens: %s", why);
        return CONVENE_OK;
    }
    return error_set(error, CONVENE_EUNSUPPORTED,
                     "libfabric has no provider here that reaches other hosts: check `interface` "
                     "and FI_PROVIDER, or set `provider` to one of `fi_info -t FI_EP_RDM`");
}

static int explain_absence(struct ofi *ofi, const char *name, const struct fi_info *entries,
                           convene_error *error) {
    char shown[80];
    error_printable(shown, sizeof shown, name, strlen(name));
    if (entries && ofi->host->loopback_only)
        return error_set(error, CONVENE_EINVAL,
                         "provider '%s' has no loopback address, and a job without a key binds no "
                         "other: set `key` or `key_file`",
                         shown);
    if (entries)
        return error_set(error, CONVENE_EINVAL,
                         "provider '%s' has no usable address: check `interface` against the "
                         "domains and addresses of `fi_info -v`",
                         shown);
    choose_offers(ofi, NULL);
    return error_set(error, CONVENE_EINVAL,
                     "libfabric %u.%u has no provider '%s' with reliable datagrams on this host: "
                     "unset `provider`, or set it to one of: %s",
                     FI_MAJOR(fi_version()), FI_MINOR(fi_version()), shown,
                     *ofi->offers ? ofi->offers : "those of `fi_info -t FI_EP_RDM`");
}

int choose_provider(struct ofi *ofi, const char *name, convene_error *error) {
    if (ofi->unopened.status)
        return error_set(error, ofi->unopened.status, "%s", ofi->unopened.text);
    struct domains domains;
    int status = domains_find(&domains, ofi->host, name, false, error);
    if (status != CONVENE_OK) return status;
    char why[sizeof error->text];
    struct text reasons = text_in(why, sizeof why);
    status = open_any(ofi, &domains, &reasons);
    if (status == CONVENE_OK) {
        warn_of_skipped(ofi, &reasons);
        endpoint_log(ofi);
    } else {
        status = domains.count ? error_set(error, status, "%s", why)
                               : explain_absence(ofi, name, domains.list, error);
    }
    fi_freeinfo(domains.list);
    return status;
}
