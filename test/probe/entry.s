// The probe uses usher's entry point.
#ifdef GOARCH_amd64
#include "../../internal/entry/entry_amd64.s"
#endif
#ifdef GOARCH_arm64
#include "../../internal/entry/entry_arm64.s"
#endif
#ifdef GOARCH_arm
#include "../../internal/entry/entry_arm.s"
#endif
#ifdef GOARCH_riscv64
#include "../../internal/entry/entry_riscv64.s"
#endif
#ifdef GOARCH_ppc64le
#include "../../internal/entry/entry_ppc64le.s"
#endif
#ifdef GOARCH_s390x
#include "../../internal/entry/entry_s390x.s"
#endif
