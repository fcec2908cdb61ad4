/* The interface of the pure-C LeNet-5 (github.com/fan-wenjie/LeNet-5), on specconv's engine. A
 * program written for that one changes only its #include and its link line.
 *
 * These functions are in the host library. They use OpenMP's threads and the calling thread's
 * workspace (see sc_host_context), and any thread may call them on a LeNet5 of its own.
 * A call that fails changes nothing, and prints the cause on standard error. */
#ifndef SPECCONV_LENET5_H
#define SPECCONV_LENET5_H

#ifdef __cplusplus
extern "C" {
#endif

/* Sizes that programs may read. Changing them does not change the network. */
#define INPUT 1
#define LAYER1 6
#define LAYER2 LAYER1
#define LAYER3 16
#define LAYER4 LAYER3
#define LAYER5 120
#define OUTPUT 10
#define PADDING 2
#define LENGTH_KERNEL 5
#define LENGTH_FEATURE0 32
#define LENGTH_FEATURE1 28
#define LENGTH_FEATURE2 14
#define LENGTH_FEATURE3 10
#define LENGTH_FEATURE4 5
#define LENGTH_FEATURE5 1
#define ALPHA 0.5 /* the learning rate */

typedef unsigned char uint8;
typedef uint8 image[28][28];

/* As it lies in memory, this is a model.dat file. Weights are [input][output]. */
typedef struct LeNet5 {
  double weight0_1[1][6][5][5];
  double weight2_3[6][16][5][5];
  double weight4_5[16][120][5][5];
  double weight5_6[120][10];
  double bias0_1[6];
  double bias2_3[16];
  double bias4_5[120];
  double bias5_6[10];
} LeNet5;

/* Glorot-uniform weights, different at each call, and zero biases. */
void Initial(LeNet5* lenet);

/* One step of SGD on the mean gradient. Labels are 0 to 9. An empty batch changes nothing. */
void TrainBatch(LeNet5* lenet, image* images, uint8* labels, int count);
void Train(LeNet5* lenet, image pixels, uint8 label);

/* The best of the first `count` classes; the first wins a tie. 255 if the call fails. */
uint8 Predict(LeNet5* lenet, image pixels, uint8 count);

#ifdef __cplusplus
}
#endif

#endif
