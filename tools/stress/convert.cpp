// frit_convert IN OUT [IN OUT]... loads each file and saves what it read, for check_files.py.
// It prints a line for each: "ok", or the error.
#include <iostream>
#include <string>

#include <frit/frit.h>

int main(int count, char** arguments) {
  for (int index = 1; index + 1 < count; index += 2) {
    const std::string source = arguments[index];
    const std::string destination = arguments[index + 1];
    try {
      if (destination.ends_with(".npy")) {
        frit::save_npy(destination, frit::load_npy(source));
      } else {
        frit::save_safetensors(destination, frit::load_safetensors(source),
                               frit::load_safetensors_metadata(source));
      }
      std::cout << "ok\n";
    } catch (const frit::Error& error) {
      std::cout << error.what() << '\n';
    }
  }
}
