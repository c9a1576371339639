#include "go_asm.h"
#include "textflag.h"

#define SYS_exit 1
#define SYS_getpid 20
#define SYS_kill 37
#define SYS_rt_sigprocmask 175
#define SIG_SETMASK 2

TEXT ·entry(SB),NOSPLIT|NOFRAME,$0
	MOVW	R13, R4
	SUB	$((16+entryFrame__size+15)&~15), R13
	MOVW	R4, 4(R13)	// initial
	ADD	$16, R13, R2
	MOVW	R2, 8(R13)	// frame
	MOVW	$-1, R4
	MOVW	R4, entryFrame_inheritedMask(R2)
	MOVW	R4, (entryFrame_inheritedMask+4)(R2)
	MOVW	$SIG_SETMASK, R0
	MOVW	R2, R1
	MOVW	$8, R3
	MOVW	$SYS_rt_sigprocmask, R7
	SWI	$0

	ADD	$(16+entryFrame_g), R13, g
	MOVW	$0, R4
	MOVW	R4, runtimeG_stackguard0(g)
	BL	·start(SB)
	UNDEF

TEXT ·reenter(SB),NOSPLIT|NOFRAME,$0-4
	MOVW	initial+0(FP), R13
	B	·entry(SB)

TEXT exitThread<>(SB),NOSPLIT|NOFRAME,$0
	MOVW	R0, R1
	MOVW	$SYS_getpid, R7
	SWI	$0
	MOVW	$SYS_kill, R7
	SWI	$0
	MOVW	$0, R0
	MOVW	$SYS_exit, R7
	SWI	$0

DATA	·threadExitHandler(SB)/4, $exitThread<>(SB)
GLOBL	·threadExitHandler(SB), NOPTR, $4
