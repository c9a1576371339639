#include "go_asm.h"
#include "textflag.h"

#define SYS_exit 1
#define SYS_getpid 20
#define SYS_kill 37
#define SYS_rt_sigprocmask 174
#define SIG_SETMASK 2

TEXT ·entry(SB),NOSPLIT|NOFRAME,$0
	XOR	R0, R0	// the zero register
	MOVD	R1, R7
	ADD	$-(48+entryFrame__size), R1
	MOVD	R7, 32(R1)	// initial
	ADD	$48, R1, R5
	MOVD	R5, 40(R1)	// frame
	MOVD	$-1, R7
	MOVD	R7, entryFrame_inheritedMask(R5)
	MOVD	$SIG_SETMASK, R3
	MOVD	R5, R4
	MOVD	$8, R6
	SYSCALL	$SYS_rt_sigprocmask

	ADD	$(48+entryFrame_g), R1, g
	MOVD	R0, runtimeG_stackguard0(g)
	BL	·start(SB)
	UNDEF

TEXT ·reenter(SB),NOSPLIT|NOFRAME,$0-8
	MOVD	initial+0(FP), R1
	BR	·entry(SB)

TEXT exitThread<>(SB),NOSPLIT|NOFRAME,$0
	XOR	R0, R0
	MOVD	R3, R14
	SYSCALL	$SYS_getpid
	MOVD	R14, R4
	SYSCALL	$SYS_kill
	MOVD	$0, R3
	SYSCALL	$SYS_exit

DATA	·threadExitHandler(SB)/8, $exitThread<>(SB)
GLOBL	·threadExitHandler(SB), NOPTR, $8
