// Package debugcaps holds the debug configuration and reads it from the
// environment variables that OpenVINO's debug builds use.
//
// A compiled model has one [Config], which its passes and streams share by pointer.
package debugcaps

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
)

// The variables that [FromEnv] reads.
const (
	PathVariable   = "OV_CPU_MEMORY_STATISTICS_PATH"
	LevelVariable  = "OV_CPU_MEMORY_STATISTICS_LEVEL"
	BrgemmVariable = "OV_SNIPPETS_DUMP_BRGEMM_PARAMS"
)

// Stdout is the statistics path that stands for standard output.
const Stdout = "cout"

// The levels of the statistics dump. Each adds to the one before.
const (
	LevelOff     = iota // no dump
	LevelSummary        // OpenVINO's layout, byte for byte
	LevelBlocks         // each block, and the tensors at the peak
	LevelRegions        // every region
)

// ErrNotSet is the error of a part that was built without a configuration.
var ErrNotSet = errors.New("the debug configuration was never set")

// Config says which debug output to write. The zero value asks for none.
type Config struct {
	// StatisticsLevel is the detail of the dump that closing a model writes.
	StatisticsLevel int
	// StatisticsPath is a path that ends in ".csv", or else [Stdout] or empty
	// for text on standard output.
	StatisticsPath string
	// BrgemmPath is the CSV file for the times of matrix multiplications.
	// If it is empty, they are not timed.
	BrgemmPath string
}

// FromEnv returns the configuration that the environment asks for, already
// checked. A path alone means [LevelSummary], and a level alone means [Stdout].
func FromEnv() (*Config, error) {
	c := &Config{StatisticsPath: os.Getenv(PathVariable)}
	if c.StatisticsPath != "" {
		c.StatisticsLevel = LevelSummary
	}
	var err error
	if level := strings.TrimSpace(os.Getenv(LevelVariable)); level != "" {
		if c.StatisticsLevel, err = strconv.Atoi(level); err != nil {
			return nil, levelError(level)
		}
	}
	if c.StatisticsLevel > LevelOff {
		c.StatisticsPath = cmp.Or(c.StatisticsPath, Stdout)
	}
	if c.BrgemmPath, err = brgemmPath(os.Getenv(BrgemmVariable)); err != nil {
		return nil, err
	}
	if err := c.Check(); err != nil {
		return nil, err
	}
	return c, nil
}

func brgemmPath(options string) (string, error) {
	var path string
	for option := range strings.FieldsSeq(options) {
		name, value, ok := strings.Cut(option, "=")
		if !ok || !strings.EqualFold(name, "path") || strings.Contains(value, "=") {
			return "", fmt.Errorf("%s: bad option %q; the valid options are: path=FILE.csv", BrgemmVariable, option)
		}
		path = value
	}
	return path, nil
}

func levelError(level string) error {
	return fmt.Errorf("%s: the level must be 0, 1, 2 or 3, not %q", LevelVariable, level)
}

// Check reports now what would otherwise fail after all the work is done, when
// the output is written. For a nil configuration it returns [ErrNotSet].
func (c *Config) Check() error {
	if c == nil {
		return ErrNotSet
	}
	if c.StatisticsLevel < LevelOff || c.StatisticsLevel > LevelRegions {
		return levelError(strconv.Itoa(c.StatisticsLevel))
	}
	if c.StatisticsLevel > LevelOff && !c.toStdout() {
		// The wording is OpenVINO's, so that a search for it finds both.
		if _, name := filepath.Split(c.StatisticsPath); filepath.Ext(name) != ".csv" || name == ".csv" {
			return fmt.Errorf("%s: Unsupported memory stats output. Should be '*.csv' or 'cout'. Got %q", PathVariable, name)
		}
		if err := checkFolder(PathVariable, c.StatisticsPath); err != nil {
			return err
		}
	}
	return checkFolder(BrgemmVariable, c.BrgemmPath)
}

func checkFolder(variable, path string) error {
	folder := filepath.Dir(path)
	if info, err := os.Stat(folder); path != "" && (err != nil || !info.IsDir()) {
		return fmt.Errorf("%s: Cannot open file for writing: %q (there is no folder %q)", variable, path, folder)
	}
	return nil
}

func (c *Config) toStdout() bool {
	return c.StatisticsPath == "" || c.StatisticsPath == Stdout
}

// StatisticsFile returns the file for a model's dump, or "" if the dump goes to
// standard output. The path "out/mem.csv" and the model "Model0" give
// "out/mem_Model0.csv". No model name can lead out of that folder.
func (c *Config) StatisticsFile(model string) string {
	if c.toStdout() {
		return ""
	}
	return strings.TrimSuffix(c.StatisticsPath, ".csv") + "_" + fileSafe(model) + ".csv"
}

// fileSafe keeps what is harmless in a file name on every system.
func fileSafe(name string) string {
	const maxBytes = 128 // most file systems allow 255 for the whole name
	var safe strings.Builder
	for _, r := range name {
		if safe.Len() >= maxBytes {
			break
		}
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '.' {
			r = '_'
		}
		safe.WriteRune(r)
	}
	return safe.String()
}
