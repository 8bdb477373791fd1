/// What a kernel calls in the simulator. Kernels get this text too, so it includes nothing.
#pragma once

#pragma GCC visibility push(default)
extern "C" {

extern unsigned simulator_thread;
extern unsigned simulator_block;

void simulator_barrier();
/// `site` tells the shuffles of a source apart.
unsigned long long simulator_shuffle(unsigned mask, unsigned long long bits, int lane, int site);
/// Comes before an atomic operation. No other thread runs between its return and the next hook.
void simulator_atomic(void* address, int bytes);
/// The whole warp meets in these two. They replace the first four words.
void simulator_mma(const char* instruction, void* words, int site);
void simulator_load_matrices(const char* order, void* words, const void* row, int site);
/// Of 16 bytes, with zeros after the first `bytes`. They arrive when the thread waits for them.
void simulator_copy_async(void* to, const void* from, int bytes);
void simulator_await_copies();
void simulator_assertion(const char* message);

float half_to_float(short half);
short float_to_half(float value);
short float_to_bfloat(float value);
int to_tf32(int bits);
}
#pragma GCC visibility pop
