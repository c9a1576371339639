#include "go_asm.h"
#include "textflag.h"

#define SYS_exit 93
#define SYS_kill 129
#define SYS_rt_sigprocmask 135
#define SYS_getpid 172
#define SIG_SETMASK 2

TEXT ·entry(SB),NOSPLIT|NOFRAME,$0
	MOV	X2, A4
	ADD	$-(32+entryFrame__size), X2
	MOV	A4, 8(X2)	// initial
	ADD	$32, X2, A2
	MOV	A2, 16(X2)	// frame
	MOV	$-1, A4
	MOV	A4, entryFrame_inheritedMask(A2)
	MOV	$SIG_SETMASK, A0
	MOV	A2, A1
	MOV	$8, A3
	MOV	$SYS_rt_sigprocmask, A7
	ECALL

	ADD	$(32+entryFrame_g), X2, g
	MOV	ZERO, runtimeG_stackguard0(g)
	CALL	·start(SB)
	UNDEF

TEXT ·reenter(SB),NOSPLIT|NOFRAME,$0-8
	MOV	initial+0(FP), X2
	JMP	·entry(SB)

TEXT exitThread<>(SB),NOSPLIT|NOFRAME,$0
	MOV	A0, A1
	MOV	$SYS_getpid, A7
	ECALL
	MOV	$SYS_kill, A7
	ECALL
	MOV	$0, A0
	MOV	$SYS_exit, A7
	ECALL

DATA	·threadExitHandler(SB)/8, $exitThread<>(SB)
GLOBL	·threadExitHandler(SB), NOPTR, $8
