#include "go_asm.h"
#include "textflag.h"

#define SYS_exit 93
#define SYS_kill 129
#define SYS_rt_sigprocmask 135
#define SYS_getpid 172
#define SIG_SETMASK 2

TEXT ·entry(SB),NOSPLIT|NOFRAME,$0
	MOVD	RSP, R4
	SUB	$((32+entryFrame__size+15)&~15), RSP
	MOVD	R4, 8(RSP)	// initial
	ADD	$32, RSP, R2
	MOVD	R2, 16(RSP)	// frame
	MOVD	$-1, R4
	MOVD	R4, entryFrame_inheritedMask(R2)
	MOVD	$SIG_SETMASK, R0
	MOVD	R2, R1
	MOVD	$8, R3
	MOVD	$SYS_rt_sigprocmask, R8
	SVC

	ADD	$(32+entryFrame_g), RSP, g
	MOVD	ZR, runtimeG_stackguard0(g)
	BL	·start(SB)
	UNDEF

TEXT ·reenter(SB),NOSPLIT|NOFRAME,$0-8
	MOVD	initial+0(FP), R0
	MOVD	R0, RSP
	JMP	·entry(SB)

TEXT exitThread<>(SB),NOSPLIT|NOFRAME,$0
	MOVD	R0, R1
	MOVD	$SYS_getpid, R8
	SVC
	MOVD	$SYS_kill, R8
	SVC
	MOVD	$0, R0
	MOVD	$SYS_exit, R8
	SVC

DATA	·threadExitHandler(SB)/8, $exitThread<>(SB)
GLOBL	·threadExitHandler(SB), NOPTR, $8
