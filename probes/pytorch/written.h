/* For `--detail outputs`: remembers the digest of each storage's last write, so that a read need not hash it.
 */
#pragma once

#include "runtime/probe.h"

/* In place of op_add_tensor, for a tensor on the host. `exposed` says that code outside PyTorch can write to
 * its storage. */
void written_add(struct op *op, const char *name, const struct tensor_view *tensor, struct place place,
                 unsigned flags, bool exposed);

void written_forget(uint64_t storage);

/* Around work that writes unseen, such as a compiled region: nothing from before or within it is trusted. */
void written_suspend(void);
void written_resume(void);
