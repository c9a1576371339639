#include "go_asm.h"
#include "textflag.h"

#define SYS_rt_sigprocmask 14
#define SYS_getpid 39
#define SYS_exit 60
#define SYS_kill 62
#define SYS_arch_prctl 158
#define SIG_SETMASK 2
#define ARCH_SET_FS 0x1002

TEXT ·entry(SB),NOSPLIT|NOFRAME,$0
	MOVQ	SP, BX
	SUBQ	$(128+entryFrame__size), SP
	MOVQ	BX, 0(SP)	// initial
	LEAQ	128(SP), DX
	MOVQ	DX, 8(SP)	// frame
	MOVQ	$-1, entryFrame_inheritedMask(DX)
	MOVL	$SIG_SETMASK, DI
	MOVQ	DX, SI
	MOVL	$8, R10
	MOVL	$SYS_rt_sigprocmask, AX
	SYSCALL

	// Go reloads g from thread-local storage, which lies just below FS.
	MOVL	$ARCH_SET_FS, DI
	LEAQ	120(SP), SI
	MOVL	$SYS_arch_prctl, AX
	SYSCALL
	LEAQ	entryFrame_g(DX), AX
	MOVQ	$0, runtimeG_stackguard0(AX)
	MOVQ	TLS, CX
	MOVQ	AX, 0(CX)(TLS*1)
	CALL	·start(SB)
	UNDEF

TEXT ·reenter(SB),NOSPLIT|NOFRAME,$0-8
	MOVQ	initial+0(FP), SP
	JMP	·entry(SB)

TEXT exitThread<>(SB),NOSPLIT|NOFRAME,$0
	MOVQ	DI, SI
	MOVL	$SYS_getpid, AX
	SYSCALL
	MOVQ	AX, DI
	MOVL	$SYS_kill, AX
	SYSCALL
	MOVL	$0, DI
	MOVL	$SYS_exit, AX
	SYSCALL

DATA	·threadExitHandler(SB)/8, $exitThread<>(SB)
GLOBL	·threadExitHandler(SB), NOPTR, $8
