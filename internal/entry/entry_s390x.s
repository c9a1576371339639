#include "go_asm.h"
#include "textflag.h"

#define SYS_exit 1
#define SYS_getpid 20
#define SYS_kill 37
#define SYS_rt_sigprocmask 175
#define SIG_SETMASK 2

TEXT ·entry(SB),NOSPLIT|NOFRAME,$0
	MOVD	R15, R6
	SUB	$(32+entryFrame__size), R15
	MOVD	R6, 8(R15)	// initial
	ADD	$32, R15, R4
	MOVD	R4, 16(R15)	// frame
	MOVD	$-1, entryFrame_inheritedMask(R4)
	MOVD	$SIG_SETMASK, R2
	MOVD	R4, R3
	MOVD	$8, R5
	MOVD	$SYS_rt_sigprocmask, R1
	SYSCALL

	ADD	$(32+entryFrame_g), R15, g
	MOVD	$0, runtimeG_stackguard0(g)
	BL	·start(SB)
	UNDEF

TEXT ·reenter(SB),NOSPLIT|NOFRAME,$0-8
	MOVD	initial+0(FP), R15
	BR	·entry(SB)

TEXT exitThread<>(SB),NOSPLIT|NOFRAME,$0
	MOVD	R2, R3
	MOVD	$SYS_getpid, R1
	SYSCALL
	MOVD	$SYS_kill, R1
	SYSCALL
	MOVD	$0, R2
	MOVD	$SYS_exit, R1
	SYSCALL

DATA	·threadExitHandler(SB)/8, $exitThread<>(SB)
GLOBL	·threadExitHandler(SB), NOPTR, $8
